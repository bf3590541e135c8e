// Dot products within each 32-bit lane, for CPUs. A word holds CELLS_IN_WORD cells: four unsigned bytes, which meet
// four signed ones, or two shorts. With DOT_INSTRUCTION they are x86's vpdpbusd and vpmaddwd. LANES is 4, 8 or 16.
//
// Neither runtime offers Clang's built-in functions for them. PoCL compiles for x86, and so takes inline assembly.
// Intel's compiles for SPIR first, and keeps a call to an LLVM intrinsic until its own back end meets it.

#include "common/lanes.h"

// A cell is its code plus this, and so is never negative.
#define LIFT (SRC_TYPE == INT8 ? 128 : 0)
#define CELL_BITS (32 / CELLS_IN_WORD)
#define EACH_CELL(value) ((value) * (CELLS_IN_WORD == 4 ? 0x01010101u : 0x00010001u))

#if DOT_INSTRUCTION && CELLS_IN_WORD == 2
typedef short Shorts __attribute__((ext_vector_type(2 * LANES)));
#if LANES == 16
intv vpmaddwd(Shorts, Shorts) __asm__("llvm.x86.avx512.pmaddw.d.512");
#elif LANES == 8
intv vpmaddwd(Shorts, Shorts) __asm__("llvm.x86.avx2.pmadd.wd");
#else
intv vpmaddwd(Shorts, Shorts) __asm__("llvm.x86.sse2.pmadd.wd");
#endif

#elif DOT_INSTRUCTION && !defined(__x86_64__)
#if __clang_major__ >= 22  // the intrinsic's operands changed type
typedef char Quads __attribute__((ext_vector_type(4 * LANES)));
#else
typedef intv Quads;
#endif
#if LANES == 16
intv vpdpbusd(intv, Quads, Quads) __asm__("llvm.x86.avx512.vpdpbusd.512");
#elif LANES == 8
intv vpdpbusd(intv, Quads, Quads) __asm__("llvm.x86.avx512.vpdpbusd.256");
#else
intv vpdpbusd(intv, Quads, Quads) __asm__("llvm.x86.avx512.vpdpbusd.128");
#endif
#endif

// Adds to each lane the products of its cells and its weights. The sum wraps.
INLINE intv dot_words(const uintv cells, const uintv weights, intv sum)
{
#if DOT_INSTRUCTION && CELLS_IN_WORD == 2
    const intv products = vpmaddwd(__builtin_astype(cells, Shorts), __builtin_astype(weights, Shorts));
    return as_intv(as_uintv(sum) + as_uintv(products));
#elif DOT_INSTRUCTION && defined(__x86_64__)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(cells), "v"(weights));
    return sum;
#elif DOT_INSTRUCTION
    return vpdpbusd(sum, __builtin_astype(cells, Quads), __builtin_astype(weights, Quads));
#else
    const int below = 32 - CELL_BITS;
    uintv total = as_uintv(sum);
#pragma unroll
    for (int above = 0; above < 32; above += CELL_BITS)
        total += (cells << above >> below) * as_uintv(as_intv(weights << above) >> below);
    return as_intv(total);
#endif
}
