// Runs the kernel in transform.spv over an array, and checks what comes back.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { COUNT = 64, GROUP_SIZE = 32 };

// The few parts of OpenCL that this program uses, so that it builds without OpenCL's headers.
typedef struct cl_object *handle;
enum { CL_DEVICE_TYPE_GPU = 1 << 2, CL_MEM_READ_WRITE = 1 << 0, CL_MEM_COPY_HOST_PTR = 1 << 5 };
int clGetPlatformIDs(unsigned room, handle *platforms, unsigned *count);
int clGetDeviceIDs(handle platform, uint64_t type, unsigned room, handle *devices, unsigned *count);
handle clCreateContext(const intptr_t *properties, unsigned count, const handle *devices, void *notify, void *data,
                       int *status);
handle clCreateCommandQueueWithProperties(handle context, handle device, const uint64_t *properties, int *status);
handle clCreateProgramWithIL(handle context, const void *module, size_t size, int *status);
int clBuildProgram(handle program, unsigned count, const handle *devices, const char *options, void *notify,
                   void *data);
handle clCreateKernel(handle program, const char *name, int *status);
handle clCreateBuffer(handle context, uint64_t flags, size_t size, void *contents, int *status);
int clSetKernelArg(handle kernel, unsigned index, size_t size, const void *value);
int clEnqueueNDRangeKernel(handle queue, handle kernel, unsigned dimensions, const size_t *offset, const size_t *global,
                           const size_t *local, unsigned waits, const handle *events, handle *event);
int clEnqueueReadBuffer(handle queue, handle buffer, unsigned blocking, size_t offset, size_t size, void *to,
                        unsigned waits, const handle *events, handle *event);

static void check(int status, const char *call)
{
    if (status != 0) {
        fprintf(stderr, "%s failed with OpenCL error %d\n", call, status);
        exit(1);
    }
}

// Builds the kernel from the file beside this executable.
static handle load_kernel(handle context)
{
    static char path[4200], module[1 << 20];
    FILE *file = NULL;
    if (readlink("/proc/self/exe", path, 4096) > 0) {
        strcpy(strrchr(path, '/'), "/transform.spv");
        file = fopen(path, "rb");
    }
    if (!file) {
        perror("transform.spv");
        exit(1);
    }
    size_t size = fread(module, 1, sizeof module, file);
    fclose(file);

    int status;
    handle program = clCreateProgramWithIL(context, module, size, &status);
    check(status, "clCreateProgramWithIL");
    check(clBuildProgram(program, 0, NULL, "", NULL, NULL), "clBuildProgram");
    handle kernel = clCreateKernel(program, "transform", &status);
    check(status, "clCreateKernel");
    return kernel;
}

static void transform_on_gpu(int *in, int *out)
{
    int status;
    handle platform, device;
    check(clGetPlatformIDs(1, &platform, NULL), "clGetPlatformIDs");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, NULL), "clGetDeviceIDs");
    handle context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status, "clCreateContext");
    handle queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
    check(status, "clCreateCommandQueueWithProperties");
    handle kernel = load_kernel(context);

    size_t bytes = COUNT * sizeof(int);
    int *arrays[2] = {in, out};
    handle buffers[2];
    for (unsigned i = 0; i < 2; i++) {
        buffers[i] = clCreateBuffer(context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, bytes, arrays[i], &status);
        check(status, "clCreateBuffer");
        check(clSetKernelArg(kernel, i, sizeof(handle), &buffers[i]), "clSetKernelArg");
    }

    size_t global = COUNT, local = GROUP_SIZE;
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL), "clEnqueueNDRangeKernel");
    check(clEnqueueReadBuffer(queue, buffers[1], 1, 0, bytes, out, 0, NULL, NULL), "clEnqueueReadBuffer");
}

int main(void)
{
    int in[COUNT], out[COUNT] = {0};
    for (int i = 0; i < COUNT; i++)
        in[i] = 100 + i;

    transform_on_gpu(in, out);

    int right = 0;
    for (int i = 0; i < COUNT; i++) {
        int expected = i % 2 == 0 ? in[i] / 2 : 3 * in[i] + 1;
        if (out[i] == expected)
            right++;
        else
            printf("out[%d] is %d, not %d\n", i, out[i], expected);
    }
    printf("%d of %d results are right\n", right, COUNT);
    return right != COUNT;
}
