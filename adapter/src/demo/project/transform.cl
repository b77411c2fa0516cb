// Even and odd elements take different branches, so the lanes of each wave diverge.

int triple(int value)
{
    return 3 * value;
}

kernel void transform(global const int *in, global int *out)
{
    int id = get_global_id(0);
    int element = in[id];
    int result = 0;
    if (id % 2 == 0) {
        result = element / 2; // even elements
    } else {
        result = triple(element); // odd elements
        result += 1;
    }
    out[id] = result;
}
