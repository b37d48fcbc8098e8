package style

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
)

// hiddenEffects returns the initialisers of if and switch statements that should be statements of their own.
func hiddenEffects(file *ast.File) (found []ast.Stmt) {
	ast.Inspect(file, func(node ast.Node) bool {
		var init ast.Stmt
		var cond ast.Expr
		switch s := node.(type) {
		case *ast.IfStmt:
			init, cond = s.Init, s.Cond
		case *ast.SwitchStmt:
			init = s.Init
		case *ast.TypeSwitchStmt:
			init = s.Init
		}
		if init != nil && !isAllowed(init, cond) {
			found = append(found, init)
		}
		return true
	})
	return found
}

// isAllowed accepts a declaration, and the idiom "if x, err = f(); err != nil".
func isAllowed(init ast.Stmt, cond ast.Expr) bool {
	assign, ok := init.(*ast.AssignStmt)
	if !ok {
		return false
	}
	if assign.Tok == token.DEFINE {
		return true
	}
	for _, target := range assign.Lhs {
		if _, ok := target.(*ast.Ident); !ok {
			return false
		}
	}
	return assign.Tok == token.ASSIGN && isErr(assign.Lhs[len(assign.Lhs)-1]) && comparesErr(cond)
}

func comparesErr(cond ast.Expr) bool {
	comparison, ok := cond.(*ast.BinaryExpr)
	return ok && (comparison.Op == token.EQL || comparison.Op == token.NEQ) && isErr(comparison.X)
}

func isErr(e ast.Expr) bool {
	name, ok := e.(*ast.Ident)
	return ok && name.Name == "err"
}

func TestNoSideEffectHidesInAnInitialiser(t *testing.T) {
	const root = "../.."
	files, sawMain := token.NewFileSet(), false
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == root {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && (name == "node_modules" || name == "testdata" || strings.HasPrefix(name, ".")) {
			return fs.SkipDir
		}
		if entry.IsDir() || filepath.Ext(name) != ".go" {
			return nil
		}
		file, err := parser.ParseFile(files, path, nil, parser.ParseComments|parser.SkipObjectResolution)
		if err != nil || ast.IsGenerated(file) {
			return err
		}
		sawMain = sawMain || path == filepath.Join(root, "main.go")
		for _, init := range hiddenEffects(file) {
			t.Errorf("%v: move this initialiser to a statement of its own", files.Position(init.Pos()))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if !sawMain {
		t.Fatalf("%s is not the root of the repository", root)
	}
}

func TestWhichInitialisersAreRefused(t *testing.T) {
	for statement, want := range map[string]int{
		"if ok {}":                                     0,
		"if v, ok := m[k]; ok {}":                      0,
		"if err = f(); err != nil {}":                  0,
		"if n, err = f(); err == io.EOF {}":            0,
		"switch n := f(); n {}":                        0,
		"switch v := x.(type) {}":                      0,
		"if q.Flush(); q.ready {}":                     1,
		"if n++; n > 1 {}":                             1,
		"if n += 2; n > 1 {}":                          1,
		"if c <- 1; ok {}":                             1,
		"if n = f(); n > 1 {}":                         1,
		"if err = f(); n > 1 {}":                       1,
		"if err, n = f(); err != nil {}":               1,
		"if q.n, err = f(); err != nil {}":             1,
		"if q.err = f(); q.err != nil {}":              1,
		"if ok {} else if f(); ok {}":                  1,
		"switch err = f(); {}":                         1,
		"switch f(); x.(type) {}":                      1,
		"if f(); ok { go func() { if g(); ok {} }() }": 2,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func _() { "+statement+" }", 0)
		if err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
		if got := len(hiddenEffects(file)); got != want {
			t.Errorf("%s: %d initialisers are refused, want %d", statement, got, want)
		}
	}
}
