-- Tells nvim-dap how to start Lanescope. It reads the launch configuration from .vscode/launch.json.
require("dap").adapters.lanescope = {
  type = "executable",
  command = [==[@EXECUTABLE@]==],
  args = { "dap" },
}
