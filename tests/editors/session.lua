-- What a user does in Neovim: reads a finding, the hints and a hover, takes the preferred fix, and saves.
local function await(what, holds)
  assert(vim.wait(30000, holds, 10), "waited in vain for " .. what)
end
local function errors()
  local found = vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR })
  return vim.tbl_map(function(it) return { it.code, it.lnum } end, found)
end
local function hints()
  return vim.tbl_map(function(it) return it.inlay_hint.label end, vim.lsp.inlay_hint.get({ bufnr = 0 }))
end

await("a finding and the hints", function() return #errors() > 0 and #hints() > 0 end)
local seen = { errors = errors(), hints = hints() }

vim.api.nvim_win_set_cursor(0, { 8, 14 })
vim.lsp.buf.hover()
await("the hover", function() return vim.b.lsp_floating_preview ~= nil end)
local popup = vim.api.nvim_win_get_buf(vim.b.lsp_floating_preview)
seen.hover = table.concat(vim.api.nvim_buf_get_lines(popup, 0, -1, false), "\n")

vim.api.nvim_win_set_cursor(0, { 7, 0 })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.isPreferred end })
await("the fix", function() return vim.bo.modified and #errors() == 0 end)

io.stdout:write(vim.json.encode(seen))
vim.cmd("silent wqall")
