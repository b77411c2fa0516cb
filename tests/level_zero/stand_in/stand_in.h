// Takes the place of all the calls by which a program loads a module, launches a kernel and reads its buffers back.
// It returns a ze_result_t. run.py describes the command.
int standInRun(const char *command, const char **output);
