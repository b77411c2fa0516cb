-- Lanescope for nvim-dap. Save this as plugin/lanescope.lua in your configuration folder.
--
--   :DapContinue               starts a program
--   :Lanes [EXPR; EXPR...]     shows a table of expressions over the lanes; by default, of the locals
--   :LaneFocus X[,Y[,Z]]       moves to the work-item with that global id
--
-- In the table: <CR> focuses a lane, a adds a column, d drops one, s changes the scope, x toggles hex,
-- ] and [ turn the page, q closes.

local dap = require("dap")

dap.adapters.lanescope = { type = "executable", command = "@EXECUTABLE@", args = { "dap" } }

local launch = {
  name = "Lanescope: launch a program",
  type = "lanescope",
  request = "launch",
  cwd = "${workspaceFolder}",
  program = function()
    local program = vim.fn.input("Program: ", "", "file")
    return program ~= "" and program or dap.ABORT
  end,
}
local attach = { name = "Lanescope: attach", type = "lanescope", request = "attach", pid = "${command:pickProcess}" }
-- Neovim takes an OpenCL .cl file for Lisp.
for _, filetype in ipairs({ "c", "cpp", "cuda", "hip", "opencl", "lisp", "fortran", "python" }) do
  dap.configurations[filetype] = vim.list_extend(dap.configurations[filetype] or {}, { launch, attach })
end

local PAGE, MAX_COLUMNS, MAX_CELL = 256, 64, 40
local NEXT_SCOPE = { wave = "group", group = "resident", resident = "wave" }
local marks = vim.api.nvim_create_namespace("lanescope")
local view = { expressions = {}, scope = "wave", hex = false, start = 0, total = 0, rows = {}, turn = 0 }

local function is_open()
  return view.buffer and vim.api.nvim_buf_is_loaded(view.buffer)
end

local function session()
  local current = dap.session()
  return current and current.config.type == "lanescope" and current or nil
end

-- Also makes any answer that is still on its way out of date.
local function show(lines)
  view.turn, view.rows = view.turn + 1, {}
  if is_open() then
    vim.bo[view.buffer].modifiable = true
    vim.api.nvim_buf_clear_namespace(view.buffer, marks, 0, -1)
    vim.api.nvim_buf_set_lines(view.buffer, 0, -1, false, lines)
    vim.bo[view.buffer].modifiable = false
  end
end

local function one_line(text)
  return (text:gsub("%c", " "))
end

local function aligned(grid)
  local widths = {}
  for _, cells in ipairs(grid) do
    for column, text in ipairs(cells) do
      local cut = vim.fn.strcharpart(one_line(text), 0, MAX_CELL)
      cells[column] = #cut < #text and cut .. "..." or cut
      widths[column] = math.max(widths[column] or 0, vim.fn.strdisplaywidth(cells[column]))
    end
  end
  return vim.tbl_map(function(cells)
    for column, text in ipairs(cells) do
      cells[column] = (" "):rep(widths[column] - vim.fn.strdisplaywidth(text)) .. text
    end
    return table.concat(cells, "  ")
  end, grid)
end

local function draw(watch, focus)
  local lines = { ("%s: lanes %d-%d of %d"):format(view.scope, view.start + 1, view.start + #watch.rows, watch.total) }
  local grid = { { "", "lane", "global", "state" } }
  for _, column in ipairs(watch.columns) do
    table.insert(grid[1], column.expression)
    if column.error then
      table.insert(lines, one_line(column.expression .. ": " .. column.error))
    end
  end
  for _, row in ipairs(watch.rows) do
    row.is_focused = row.threadId == focus.threadId and row.lane == focus.lane
    local cells = { row.is_focused and ">" or "", tostring(row.lane), table.concat(row.global, ","), row.state }
    for column = 1, #watch.columns do
      table.insert(cells, row.cells[column] and row.cells[column].value or "")
    end
    table.insert(grid, cells)
  end
  local above = #lines + 1
  show(vim.list_extend(lines, aligned(grid)))
  view.total = watch.total
  vim.api.nvim_buf_set_extmark(view.buffer, marks, above - 1, 0, { line_hl_group = "Title" })
  for index, row in ipairs(watch.rows) do
    view.rows[above + index] = row
    if row.state == "inactive" or row.state == "exited" then
      vim.api.nvim_buf_set_extmark(view.buffer, marks, above + index - 1, 0, { line_hl_group = "Comment" })
    end
  end
end

local function refresh()
  local current = session()
  if not (is_open() and current and current.current_frame) then
    return show({ "Stop in a kernel to see its lanes." })
  end
  view.turn = view.turn + 1
  local turn, frame = view.turn, current.current_frame.id
  local function ask(command, arguments, use)
    current:request(command, arguments, function(refusal, body)
      if turn ~= view.turn or not is_open() then
        return
      elseif refusal then
        show({ one_line(refusal.message) })
      else
        use(body)
      end
    end)
  end
  local function watch(expressions)
    local arguments = { expressions = expressions, frameId = frame, scope = view.scope, hex = view.hex }
    arguments.start, arguments.count, view.columns = view.start, PAGE, expressions
    ask("lanescope/focus", vim.empty_dict(), function(focus)
      ask("lanescope/laneWatch", arguments, function(body)
        draw(body, focus)
      end)
    end)
  end
  if #view.expressions > 0 then
    return watch(view.expressions)
  end
  local locals = (current.current_frame.scopes or {})[1]
  if not locals then
    return show({ "Reading the frame..." })
  end
  ask("variables", { variablesReference = locals.variablesReference }, function(body)
    local names = {}
    for _, variable in ipairs(vim.list_slice(body.variables, 1, MAX_COLUMNS)) do
      table.insert(names, variable.evaluateName)
    end
    watch(names)
  end)
end

local function focus(arguments)
  if not session() then
    return vim.notify("No program is being debugged with Lanescope.", vim.log.levels.WARN)
  end
  session():request("lanescope/focus", arguments, function(refusal)
    if refusal then
      view.chosen_in = nil
      vim.notify(refusal.message, vim.log.levels.WARN)
    end
  end)
end

local function change(edit)
  return function()
    edit()
    refresh()
  end
end

local function choose_column(prompt, edit)
  return function()
    vim.ui.input({ prompt = prompt }, function(expression)
      if expression and expression ~= "" then
        view.expressions = edit(vim.deepcopy(view.columns or view.expressions), expression)
        refresh()
      end
    end)
  end
end

local KEYS = {
  ["<CR>"] = function()
    local row = view.rows[vim.fn.line(".")]
    if row and not row.is_focused then
      view.chosen_in = vim.api.nvim_get_current_win()
      focus({ threadId = row.threadId, lane = row.lane })
    end
  end,
  a = choose_column("Add the column: ", function(columns, added)
    return vim.list_extend(columns, { added })
  end),
  d = choose_column("Drop the column: ", function(columns, dropped)
    return vim.tbl_filter(function(column)
      return column ~= dropped
    end, columns)
  end),
  s = change(function()
    view.scope, view.start = NEXT_SCOPE[view.scope], 0
  end),
  x = change(function()
    view.hex = not view.hex
  end),
  ["]"] = change(function()
    view.start = view.start + PAGE < view.total and view.start + PAGE or view.start
  end),
  ["["] = change(function()
    view.start = math.max(view.start - PAGE, 0)
  end),
  q = "<Cmd>close<CR>",
}

local function open()
  view.buffer = vim.api.nvim_create_buf(false, true)
  vim.api.nvim_buf_set_name(view.buffer, "lanescope://lanes")
  vim.bo[view.buffer].bufhidden = "wipe"
  local window = vim.api.nvim_open_win(view.buffer, false, { split = "right", win = -1, style = "minimal" })
  vim.wo[window].wrap, vim.wo[window].cursorline, vim.wo[window].winfixbuf = false, true, true
  for key, action in pairs(KEYS) do
    vim.keymap.set("n", key, action, { buffer = view.buffer, nowait = true })
  end
end

vim.api.nvim_create_user_command("Lanes", function(command)
  view.expressions = vim.tbl_map(vim.trim, vim.split(command.args, ";", { trimempty = true }))
  if not is_open() then
    open()
  end
  refresh()
end, { nargs = "?", desc = "Show expressions over the lanes" })

vim.api.nvim_create_user_command("LaneFocus", function(command)
  local global = {}
  for part in vim.gsplit(command.args, ",") do
    table.insert(global, tonumber(part) or part)
  end
  focus({ global = global })
end, { nargs = 1, desc = "Focus the work-item with this global id" })

-- nvim-dap asks for scopes whenever it shows another frame: after each stop, move of the focus, :DapUp or :DapDown.
dap.listeners.after.scopes.lanescope = function()
  vim.schedule(function()
    -- It has also moved the cursor to the source, where the table's keys would edit the text.
    if view.chosen_in and vim.api.nvim_win_is_valid(view.chosen_in) then
      vim.api.nvim_set_current_win(view.chosen_in)
    end
    view.chosen_in = nil
    refresh()
  end)
end
-- Without a listener, nvim-dap logs a warning for each of these.
dap.listeners.after["event_lanescope/focusChanged"].lanescope = function() end
for _, name in ipairs({ "continue", "next", "stepIn", "stepOut", "event_terminated", "disconnect" }) do
  dap.listeners.before[name].lanescope = function()
    view.start = 0
    show({ "Stop in a kernel to see its lanes." })
  end
end
