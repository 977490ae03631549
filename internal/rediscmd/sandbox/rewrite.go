package sandbox

import (
	"fmt"
	"math"
	"strconv"

	"github.com/yuin/gopher-lua/ast"

	"github.com/picketlock/picket/internal/rediscmd/number"
)

// rewriter replaces parts of a syntax tree with calls of operators. It reports a
// fault by a panic, which Compile recovers.
type rewriter struct {
	steps, depth int
}

func (r *rewriter) spend(steps int) {
	r.steps += steps
	if r.steps > MaxCompileSteps {
		panic(errCompileSteps)
	}
}

// descend pays by depth, because the compiler visits a node again for each one above it.
func (r *rewriter) descend() {
	r.depth++
	if r.depth > maxSyntaxDepth {
		panic(errSyntaxDepth)
	}
	r.spend(4 * r.depth)
}

func (r *rewriter) ascend() { r.depth-- }

func (r *rewriter) block(stmts []ast.Stmt) (rewritten []ast.Stmt) {
	r.descend()
	defer r.ascend()
	for _, stmt := range stmts {
		// A local function must see its own name, which it would not inside a call of opClosure.
		if local, ok := stmt.(*ast.LocalAssignStmt); ok && len(local.Names) == 1 && len(local.Exprs) == 1 {
			if _, ok := local.Exprs[0].(*ast.FunctionExpr); ok {
				rewritten = append(rewritten, at(stmt, &ast.LocalAssignStmt{Names: local.Names}))
				stmt = at(stmt, &ast.AssignStmt{Lhs: []ast.Expr{name(stmt, local.Names[0])}, Rhs: local.Exprs})
			}
		}
		rewritten = append(rewritten, r.stmt(stmt))
	}
	return rewritten
}

func (r *rewriter) stmt(stmt ast.Stmt) ast.Stmt {
	switch s := stmt.(type) {
	case *ast.AssignStmt:
		return r.assignment(s, s.Lhs, s.Rhs)
	case *ast.FuncDefStmt:
		target := s.Name.Func
		if target == nil {
			target = at(s, &ast.AttrGetExpr{Object: s.Name.Receiver, Key: text(s, s.Name.Method)})
			s.Func.ParList.Names = append([]string{"self"}, s.Func.ParList.Names...)
		}
		return r.assignment(s, []ast.Expr{target}, []ast.Expr{s.Func})
	case *ast.LocalAssignStmt:
		r.exprs(s.Exprs)
	case *ast.FuncCallStmt:
		s.Expr = r.expr(s.Expr)
	case *ast.ReturnStmt:
		r.exprs(s.Exprs)
	case *ast.DoBlockStmt:
		s.Stmts = r.block(s.Stmts)
	case *ast.WhileStmt:
		s.Condition, s.Stmts = r.expr(s.Condition), r.block(s.Stmts)
	case *ast.RepeatStmt:
		s.Condition, s.Stmts = r.expr(s.Condition), r.block(s.Stmts)
	case *ast.IfStmt:
		s.Condition, s.Then, s.Else = r.expr(s.Condition), r.block(s.Then), r.block(s.Else)
	case *ast.NumberForStmt:
		s.Init, s.Limit, s.Stmts = operator(s, opBound, r.expr(s.Init)), operator(s, opBound, r.expr(s.Limit)), r.block(s.Stmts)
		if s.Step != nil {
			s.Step = operator(s, opBound, r.expr(s.Step))
		}
	case *ast.GenericForStmt:
		// gopher-lua leaves the loop's state unset unless a call gives it.
		s.Exprs, s.Stmts = []ast.Expr{valuesOf(s, r.exprs(s.Exprs)...)}, r.block(s.Stmts)
	case *ast.BreakStmt:
	default:
		panic(fmt.Errorf("%s:%d: Lua 5.1 has no goto or label", chunkName, stmt.Line()))
	}
	return stmt
}

// assignment evaluates everything into new locals, and then assigns one at a time.
// gopher-lua would compute straight into a target that is a local, which breaks
// `a, b = b, a`, and `p = f(p)` for a function's last parameter.
func (r *rewriter) assignment(s ast.Stmt, targets, values []ast.Expr) ast.Stmt {
	locals := at(s, &ast.LocalAssignStmt{})
	newLocal := func() ast.Expr {
		locals.Names = append(locals.Names, "("+strconv.Itoa(len(locals.Names))+")")
		return name(s, locals.Names[len(locals.Names)-1])
	}
	for _, target := range targets {
		if field, ok := target.(*ast.AttrGetExpr); ok {
			locals.Exprs = append(locals.Exprs, r.expr(field.Object), r.expr(field.Key))
			field.Object, field.Key = newLocal(), newLocal()
		}
	}
	locals.Exprs = append(locals.Exprs, r.exprs(values)...)
	stmts := make([]ast.Stmt, 1+len(targets))
	stmts[0] = locals
	for i, target := range targets {
		var assign ast.Stmt
		if field, ok := target.(*ast.AttrGetExpr); ok {
			assign = &ast.FuncCallStmt{Expr: operator(s, opStore, field.Object, field.Key, newLocal())}
		} else {
			assign = &ast.AssignStmt{Lhs: []ast.Expr{target}, Rhs: []ast.Expr{newLocal()}}
		}
		stmts[len(targets)-i] = at(s, assign) // Lua assigns from the right
	}
	return at(s, &ast.DoBlockStmt{Stmts: stmts})
}

func (r *rewriter) exprs(list []ast.Expr) []ast.Expr {
	for i, expr := range list {
		list[i] = r.expr(expr)
	}
	return list
}

func (r *rewriter) expr(expr ast.Expr) ast.Expr {
	r.descend()
	defer r.ascend()
	switch e := expr.(type) {
	case *ast.NumberExpr:
		e.Value = r.numeral(e)
	case *ast.Comma3Expr:
		values := valuesOf(e, at(e, &ast.Comma3Expr{}))
		values.AdjustRet = e.AdjustRet
		return values
	case *ast.AttrGetExpr:
		e.Object, e.Key = r.expr(e.Object), r.expr(e.Key)
	case *ast.FuncCallExpr:
		e.Func, e.Receiver, e.Args = r.expr(e.Func), r.expr(e.Receiver), r.exprs(e.Args)
	case *ast.FunctionExpr:
		e.Stmts = r.block(e.Stmts)
		return operator(e, opClosure, e)
	case *ast.TableExpr:
		return r.constructor(e)
	case *ast.StringConcatOpExpr:
		return r.concatenation(e)
	case *ast.LogicalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
	case *ast.RelationalOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
		if _, numeric := e.Rhs.(*ast.NumberExpr); !numeric && e.Operator != "==" && e.Operator != "~=" {
			e.Lhs = operator(e, opOrdered, e.Lhs)
		}
	case *ast.ArithmeticOpExpr:
		e.Lhs, e.Rhs = r.expr(e.Lhs), r.expr(e.Rhs)
		if e.Operator == "%" || e.Operator == "^" {
			return operator(e, e.Operator, e.Lhs, e.Rhs)
		}
	case *ast.UnaryMinusOpExpr:
		e.Expr = r.expr(e.Expr)
	case *ast.UnaryNotOpExpr:
		e.Expr = r.expr(e.Expr)
	case *ast.UnaryLenOpExpr:
		return operator(e, opLength, r.expr(e.Expr))
	}
	return expr
}

// numeral spells a number so that gopher-lua reads it quickly, and 010 not as octal.
func (r *rewriter) numeral(e *ast.NumberExpr) string {
	r.spend(number.ParseSteps(e.Value))
	f, _, ok := number.Parse(e.Value)
	switch {
	case !ok:
		panic(fmt.Errorf("%s:%d: malformed number near '%s'", chunkName, e.Line(), clip(e.Value)))
	case f == math.Trunc(f) && f < 1<<53:
		return strconv.FormatInt(int64(f), 10)
	}
	return strconv.FormatFloat(f, 'x', -1, 64)
}

// constructor passes opTable a layout, with a letter for each field, and then the keys and values.
func (r *rewriter) constructor(e *ast.TableExpr) ast.Expr {
	var layout []byte
	args := []ast.Expr{nil}
	for _, field := range e.Fields {
		if field.Key == nil {
			layout, args = append(layout, positional), append(args, r.expr(field.Value))
		} else {
			layout, args = append(layout, keyed), append(args, r.expr(field.Key), oneValue(r.expr(field.Value)))
		}
	}
	args[0] = text(e, string(layout))
	return at(e, &ast.FuncCallExpr{Func: name(e, opTable), Args: args, AdjustRet: true})
}

func (r *rewriter) concatenation(e *ast.StringConcatOpExpr) ast.Expr {
	var parts []ast.Expr
	var rest ast.Expr
	for link, more := e, true; more; link, more = rest.(*ast.StringConcatOpExpr) {
		parts, rest = append(parts, link.Lhs), link.Rhs
	}
	return operator(e, opConcat, r.exprs(append(parts, rest))...)
}

// operator is a call that takes one value from each argument, and gives one.
func operator(place ast.PositionHolder, op string, args ...ast.Expr) *ast.FuncCallExpr {
	for _, arg := range args {
		oneValue(arg)
	}
	return at(place, &ast.FuncCallExpr{Func: name(place, op), Args: args, AdjustRet: true})
}

func valuesOf(place ast.PositionHolder, args ...ast.Expr) *ast.FuncCallExpr {
	return at(place, &ast.FuncCallExpr{Func: name(place, opValues), Args: args})
}

// oneValue puts parentheses round a rewritten expression.
func oneValue(expr ast.Expr) ast.Expr {
	if call, ok := expr.(*ast.FuncCallExpr); ok {
		call.AdjustRet = true
	}
	return expr
}

func name(place ast.PositionHolder, identifier string) ast.Expr {
	return at(place, &ast.IdentExpr{Value: identifier})
}

func text(place ast.PositionHolder, value string) ast.Expr {
	return at(place, &ast.StringExpr{Value: value})
}

// at gives a new node the lines of the one that it stands for.
func at[Node ast.PositionHolder](place ast.PositionHolder, node Node) Node {
	node.SetLine(place.Line())
	node.SetLastLine(place.LastLine())
	return node
}
