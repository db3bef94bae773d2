/* The few things that Cython cannot say: a vector type, prefetch, CPU features, optional OpenMP. */
#ifndef FASTSANDWICH_PLATFORM_H
#define FASTSANDWICH_PLATFORM_H

#if defined(__GNUC__)
#  if defined(__AVX512F__)
#    define FS_LANES 8
#  elif defined(__AVX2__)
#    define FS_LANES 4
#  else
#    define FS_LANES 2
#  endif
typedef double fs_vec __attribute__((vector_size(8 * FS_LANES), aligned(8), may_alias));
typedef double fs_quad __attribute__((vector_size(32), aligned(8), may_alias));
typedef double fs_pair __attribute__((vector_size(16), aligned(8), may_alias));
#  define fs_prefetch(address) __builtin_prefetch(address)
#  define fs_prefetch_far(address) __builtin_prefetch(address, 0, 2) /* to the second cache */
/* Two pairs side by side, and the lanes of two quads interleaved: the steps of a transpose. */
#  if defined(__AVX2__) && !defined(__clang__) /* GCC would load the four values one by one */
#    define fs_join(a, b) __builtin_ia32_vinsertf128_pd256(__builtin_ia32_pd256_pd(a), b, 1)
#  else
#    define fs_join(a, b) ((fs_quad){(a)[0], (a)[1], (b)[0], (b)[1]})
#  endif
#  define fs_zip(a, b, i) ((fs_quad){(a)[i], (b)[i], (a)[i + 2], (b)[i + 2]})
#else
#  define FS_LANES 1
typedef double fs_vec, fs_quad, fs_pair;
#  define fs_prefetch(address) ((void)0)
#  define fs_prefetch_far(address) ((void)0)
#  define fs_join(a, b) 0
#  define fs_zip(a, b, i) 0
#endif

#if defined(__GNUC__) && defined(__x86_64__)
#  define fs_has(feature) __builtin_cpu_supports(feature)
#  define FS_HAS_AVX2 (fs_has("avx2") && fs_has("fma"))
#  define FS_HAS_AVX512 \
      (fs_has("avx512f") && fs_has("avx512dq") && fs_has("avx512vl") && fs_has("avx512bw"))
#elif defined(_MSC_VER) && defined(_M_X64)
extern int __isa_available; /* set by the C runtime: 5 is AVX2, 6 is AVX-512 F, DQ, VL and BW */
#  define FS_HAS_AVX2 (__isa_available >= 5)
#  define FS_HAS_AVX512 (__isa_available >= 6)
#else
#  define FS_HAS_AVX2 0
#  define FS_HAS_AVX512 0
#endif

/* A choice in each lane, and f in each lane. GCC must not unroll that loop before vectorising. */
#if defined(__GNUC__)
typedef long long fs_mask __attribute__((vector_size(8 * FS_LANES)));
#  define fs_if_less(a, b, x, y) \
      ((fs_vec)(((fs_mask)((a) < (b)) & (fs_mask)(x)) | (~(fs_mask)((a) < (b)) & (fs_mask)(y))))
__attribute__((always_inline)) static inline fs_vec fs_map(double (*f)(double), fs_vec x) {
#  pragma GCC unroll 1
    for (int i = 0; i < FS_LANES; i++) ((double*)&x)[i] = f(((double*)&x)[i]);
    return x;
}
#else
#  define fs_if_less(a, b, x, y) ((a) < (b) ? (x) : (y))
#  define fs_map(f, x) f(x)
#endif

#ifdef _OPENMP
#  include <omp.h>
#  define FS_HAS_OPENMP 1
#else
#  define FS_HAS_OPENMP 0
#  define omp_get_max_threads() 1
#  define omp_get_num_procs() 1
#  define omp_get_num_threads() 1
#  define omp_get_thread_num() 0
#endif

#endif
