// Rings on a field of 128 by 128, with a NaN at their centre and one infinity.
kernel void ripple(global float *out) {
  int id = get_global_id(0);
  char label[] = "=1+1<b>x</b>";
  float distance = hypot(id % 128 - 64.0f, id / 128 - 64.0f) / 3;
  float height = id == 1000 ? INFINITY : sin(distance) / distance;
  out[id] = height;
  out[id] += label[12]; // stop
}
