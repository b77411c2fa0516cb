// The program that host.py debugs.
#include <string>
#include <vector>

int main() {
  std::string name = "benchmark"; // @start
  std::vector<int> primes{2, 3, 5, 7};
  double ratio = 0.75;
  long total = 0;
  for (long turn = 0; turn < 1000000; turn++)
    total += turn; // @hot
  return total * ratio < primes.size() + name.size();
}
