"""Build the Cython kernels; those marked as vectorised once per instruction set."""

import os
import platform
import sys
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError

KERNELS = Path("fastsandwich/kernels")
VECTORISED = "# build: per instruction set"
CHECKED = bool(os.environ.get("FASTSANDWICH_BOUNDSCHECK"))
GENERATED = Path("build/checked" if CHECKED else "build/cython")
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKED,
    "initializedcheck": CHECKED,
    "wraparound": False,
    "cdivision": True,
    "cpow": True,
    "auto_pickle": False,
}

# Flags for GCC or Clang, then for MSVC. kernels/cpu.pyx tests for the same features.
INSTRUCTION_SETS = {"portable": ([], [])}
if platform.machine().lower() in ("x86_64", "amd64"):
    avx2 = ["-mavx2", "-mfma"]
    avx512 = [*avx2, "-mavx512f", "-mavx512dq", "-mavx512vl", "-mavx512bw"]
    INSTRUCTION_SETS["avx2"] = (avx2, ["/arch:AVX2"])
    INSTRUCTION_SETS["avx512"] = ([*avx512, "-mprefer-vector-width=512"], ["/arch:AVX512"])
CHOSEN = INSTRUCTION_SETS
if only := os.environ.get("FASTSANDWICH_BUILD_ISA"):  # a quicker build, for development
    CHOSEN = {name: INSTRUCTION_SETS[name] for name in only.split(",")}

# None of these changes a result, unlike -ffast-math; they let branch-free loops vectorise.
VECTOR_FLAGS = ["-O3", "-fno-wrapv", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast"]
GCC_VECTOR_FLAGS = ["-finline-limit=4000", "--param=vect-max-version-for-alias-checks=64"]

NO_OPENMP = """
******************************************************************************
* fastsandwich: this compiler has no OpenMP, so the build uses ONE THREAD.
* Install libomp (Clang) or use GCC, then build again.
******************************************************************************
"""


def extensions(instruction_sets):
    for path in sorted(KERNELS.rglob("*.pyx")):
        vectorised = VECTORISED in path.read_text(encoding="utf-8")
        for folder in instruction_sets if vectorised else [""]:
            yield Extension(
                ".".join((path.parent / folder / path.stem).parts),
                [path.as_posix()],
                include_dirs=[str(KERNELS), numpy.get_include()],
                define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
            )


def translate(modules, workers):
    """Replace each module's Cython source by C. An sdist or metadata needs none of this."""
    sources = sorted({module.sources[0] for module in modules})
    translated = cythonize(
        [Extension(".".join(Path(path).with_suffix("").parts), [path]) for path in sources],
        build_dir=str(GENERATED),
        compiler_directives=DIRECTIVES,
        nthreads=workers if workers > 1 else 0,
        quiet=True,
    )
    c_files = {module.name: module.sources[0] for module in translated}
    headers = [str(path) for path in KERNELS.glob("*.h")]
    for module in modules:
        c_file = Path(c_files[".".join(Path(module.sources[0]).with_suffix("").parts)])
        module.sources, module.depends = [str(c_file)], [str(c_file), *headers]
        folder = module.name.split(".")[-2]
        if folder in INSTRUCTION_SETS:
            # Each build needs a source file of its own, or they would share one object file.
            alias = c_file.parent / folder / c_file.name
            alias.parent.mkdir(exist_ok=True)
            if not alias.exists():
                alias.write_text(f'#include "../{c_file.name}"\n')
            module.sources = [str(alias)]


class BuildKernels(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()

    def remove_stale(self):
        """A module that has moved or gone would hide its successor, and would go into a wheel."""
        current = {Path(*module.name.split(".")) for module in extensions(INSTRUCTION_SETS)}
        for root in (Path(), Path(self.build_lib)):
            for path in [*(root / KERNELS).rglob("*.so"), *(root / KERNELS).rglob("*.pyd")]:
                if path.relative_to(root).with_name(path.name.partition(".")[0]) not in current:
                    path.unlink()

    def run(self):
        self.remove_stale()
        if self.inplace or self.editable_mode:
            for module in self.extensions:
                Path(*module.name.split(".")[:-1]).mkdir(exist_ok=True)
        super().run()

    def builds(self, code, compile_flags, link_flags=()):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(code)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=compile_flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=link_flags)
            except CCompilerError:
                return False
        return True

    def openmp_flags(self, msvc):
        code = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"
        options = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
        if not os.environ.get("FASTSANDWICH_NO_OPENMP"):
            for flags in [(["/openmp"], [])] if msvc else options:
                if self.builds(code, *flags):
                    return flags
        print(NO_OPENMP, file=sys.stderr)
        return [], []

    def build_extensions(self):
        translate(self.extensions, self.parallel)
        # The largest first, so that no core is left to finish one alone.
        self.extensions.sort(key=lambda module: -os.path.getsize(module.depends[0]))
        msvc = self.compiler.compiler_type == "msvc"
        openmp, openmp_link = self.openmp_flags(msvc)
        plain, vector = ([], []) if msvc else (["-O2", "-g0"], VECTOR_FLAGS)
        if not msvc and self.builds("int main(void) { return 0; }", ["-Werror", *GCC_VECTOR_FLAGS]):
            vector = vector + GCC_VECTOR_FLAGS
        if CHECKED and not msvc:  # quicker to build, and with line numbers for a sanitizer
            plain, vector = ["-O1", "-g1"], []
        for extension in self.extensions:
            flags = INSTRUCTION_SETS.get(extension.name.split(".")[-2])
            extension.extra_compile_args = plain + openmp + (vector + flags[msvc] if flags else [])
            extension.extra_link_args = openmp_link
        super().build_extensions()


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(ext_modules=list(extensions(CHOSEN)), cmdclass={"build_ext": BuildKernels})
