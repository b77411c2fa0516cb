// Read before every kernel source. Clang's short default header lacks the functions of cl_intel_subgroups.
#pragma clang system_header

#define __LANESCOPE_FUNCTION __attribute__((overloadable, convergent))
#define __LANESCOPE_SHUFFLES(T)                                   \
  T __LANESCOPE_FUNCTION intel_sub_group_shuffle(T, uint);         \
  T __LANESCOPE_FUNCTION intel_sub_group_shuffle_xor(T, uint);     \
  T __LANESCOPE_FUNCTION intel_sub_group_shuffle_down(T, T, uint); \
  T __LANESCOPE_FUNCTION intel_sub_group_shuffle_up(T, T, uint);
#define __LANESCOPE_VECTOR_SHUFFLES(T)                                          \
  __LANESCOPE_SHUFFLES(T) __LANESCOPE_SHUFFLES(T##2) __LANESCOPE_SHUFFLES(T##3) \
  __LANESCOPE_SHUFFLES(T##4) __LANESCOPE_SHUFFLES(T##8) __LANESCOPE_SHUFFLES(T##16)
#define __LANESCOPE_BLOCKS(N)                                                        \
  uint##N __LANESCOPE_FUNCTION intel_sub_group_block_read##N(const __global uint *); \
  void __LANESCOPE_FUNCTION intel_sub_group_block_write##N(__global uint *, uint##N);

__LANESCOPE_VECTOR_SHUFFLES(int)
__LANESCOPE_VECTOR_SHUFFLES(uint)
__LANESCOPE_VECTOR_SHUFFLES(float)
__LANESCOPE_SHUFFLES(long)
__LANESCOPE_SHUFFLES(ulong)
__LANESCOPE_SHUFFLES(double)
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
__LANESCOPE_SHUFFLES(half)
#pragma OPENCL EXTENSION cl_khr_fp16 : disable
__LANESCOPE_BLOCKS() __LANESCOPE_BLOCKS(2) __LANESCOPE_BLOCKS(4) __LANESCOPE_BLOCKS(8)

#undef __IMAGE_SUPPORT__
