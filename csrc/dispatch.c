/* Which builds of the kernels this machine can run. Compiled with no instruction-set flag. */
#include "kernels.h"

extern const fbp_kernels fbp_baseline_4, fbp_baseline_8;

#if defined(__x86_64__)
#include <cpuid.h>
#include <xmmintrin.h>

extern const fbp_kernels fbp_avx2_4, fbp_avx2_8, fbp_avx512_4, fbp_avx512_8;

static const fbp_kernels *const BUILDS[][2] = {
    {&fbp_avx512_4, &fbp_avx512_8}, {&fbp_avx2_4, &fbp_avx2_8}, {&fbp_baseline_4, &fbp_baseline_8}};

static int has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* CPUID says what the processor has; XCR0 says which registers the system saves. */
static int best_build(void)
{
    const unsigned ymm_state = 0x06, zmm_state = 0xe6;
    unsigned a, b, c, d, saved;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_OSXSAVE | bit_AVX | bit_FMA)) return 2;
    __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
    if (!__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2) || !has(saved, ymm_state))
        return 2;
    return has(b, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL) && has(saved, zmm_state) ? 0 : 1;
}

unsigned fbp_flush_denormals(void)
{
    const unsigned state = _mm_getcsr(), flush_to_zero = 0x8000, denormals_are_zero = 0x0040;
    _mm_setcsr(state | flush_to_zero | denormals_are_zero);
    return state;
}

void fbp_restore_denormals(unsigned state) { _mm_setcsr(state); }

#else
static const fbp_kernels *const BUILDS[][2] = {{&fbp_baseline_4, &fbp_baseline_8}};

static int best_build(void) { return 0; }

/* Other processors keep their mode. */
unsigned fbp_flush_denormals(void) { return 0; }
void fbp_restore_denormals(unsigned state) { (void)state; }
#endif

const fbp_kernels *fbp_supported(int rank, int itemsize)
{
    static int best = -1; /* a virtual machine traps CPUID, so it is asked once, on import */
    if (best < 0) best = best_build();
    const int build = best + rank;
    return build < (int)(sizeof BUILDS / sizeof BUILDS[0]) ? BUILDS[build][itemsize == 8] : NULL;
}
