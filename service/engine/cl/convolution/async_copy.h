// NVIDIA's copies from global to local memory, which pass through no register and are waited for in batches.

#include "common/elements.h"

// `to` is an address in local memory.
INLINE void copy_chunk(const uint to, global const uint4 *from, const bool is_real)  // or else zeros
{
    __asm__ volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(is_real ? 16 : 0)
                     : "memory");
}

INLINE void end_batch_of_copies(void)
{
    __asm__ volatile("cp.async.commit_group;" ::: "memory");
}

// For the whole work-group, where STAGES - 1 batches are under way.
INLINE void await_oldest_batch(void)
{
    __asm__ volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
}
