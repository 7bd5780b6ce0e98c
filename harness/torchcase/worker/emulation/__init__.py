"""Runs GPU code where there is no GPU.

Everything up to a kernel's launch is real. Inductor is told that the tensors are on a GPU, and so generates
its CUDA code. Triton compiles each kernel to machine code for sm90. Then a stand-in for Triton's driver gets
the kernel, and interprets it on the CPU's memory.

What is interpreted is TTIR, the compiler's own typed form of the kernel, and not its Python source. Triton's
built-in interpreter runs the source, and that gives other results than the compiler: it adds bfloat16 values
as integers, and takes `a and b` for Python's. Dynamo cannot trace its kernels either. In TTIR every type and
conversion is spelt out, and the operations are few. Any that the interpreter lacks is refused by name.
"""
