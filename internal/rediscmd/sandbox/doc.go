// Package sandbox runs Redis scripts on gopher-lua, with Redis's semantics and a
// bound on all that a script can make the leader do.
//
// One budget, in steps, covers time and memory. A step is about one instruction, or
// 16 bytes allocated. gopher-lua asks its context before each instruction whether to
// stop, so a context that counts stops every loop. That leaves the instructions whose
// cost has no bound, such as `..` or a store far past the end of a table. [Compile]
// rewrites those in the syntax tree into calls of the operators in operators.go, which
// pay before they work. The same rewriting avoids the cases where gopher-lua differs
// from Lua 5.1. None of gopher-lua's libraries is opened: library.go has every
// function that a script can reach.
//
// Invariant: no script can affect a later one, although they share an [Interpreter].
// A script cannot assign to a global, every store into a table goes through store,
// which refuses the libraries, and nothing gives a script a metatable or the globals.
package sandbox
