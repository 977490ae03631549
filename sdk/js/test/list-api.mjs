// Prints the built package's public API, a fact to a line, for test/compat to compare with each release's list.

import ts from "typescript";

const entry = "dist/index.d.ts";
const program = ts.createProgram([entry], { strict: true, target: ts.ScriptTarget.ES2022, module: ts.ModuleKind.Node16 });
const checker = program.getTypeChecker();

const show = (type) => checker.typeToString(type, undefined, ts.TypeFormatFlags.NoTruncation);
const isOwn = (symbol) => symbol?.declarations?.some((node) => !node.getSourceFile().fileName.includes("node_modules"));
const isHidden = (node) =>
  node?.name?.kind === ts.SyntaxKind.PrivateIdentifier ||
  (node && ts.getCombinedModifierFlags(node) & ts.ModifierFlags.NonPublicAccessibilityModifier);

const exported = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry)));
const exportedNames = new Set(exported.map((symbol) => symbol.name));

// Each member of a union is a fact of its own, so that an option can come to accept more.
// An object type that has no exported name is described where it is used.
function describeType(name, type) {
  for (const member of type.isUnion() ? type.types : [type]) {
    const isComputed = member.isIntersection() || member.objectFlags & ts.ObjectFlags.Mapped;
    if (isComputed || (isOwn(member.symbol) && !exportedNames.has(member.symbol.name))) {
      describeMembers(name, member);
    } else {
      console.log(name, "may be", show(member));
    }
  }
}

function describeSignature(name, signature) {
  const required = signature.parameters.filter((parameter) => !checker.isOptionalParameter(parameter.valueDeclaration));
  console.log(name, "needs", required.length, "arguments");
  console.log(name, "returns", show(signature.getReturnType()));
  signature.parameters.forEach((parameter, i) => describeType(`${name} argument ${i + 1}`, checker.getTypeOfSymbol(parameter)));
}

function describeMembers(name, type) {
  for (const signature of type.getCallSignatures()) {
    describeSignature(`${name}()`, signature);
  }
  for (const property of type.getProperties()) {
    if (isOwn(property) && !isHidden(property.valueDeclaration)) {
      const path = `${name}.${checker.symbolToString(property)}`;
      console.log(path, property.flags & ts.SymbolFlags.Optional ? "may be left out" : "is always there");
      describeType(path, checker.getTypeOfSymbol(property));
    }
  }
}

const values = await import("../dist/index.js");
for (const alias of exported) {
  const { name } = alias;
  const symbol = alias.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(alias) : alias;
  if (symbol.flags & ts.SymbolFlags.Type) {
    const type = checker.getDeclaredTypeOfSymbol(symbol);
    console.log(name, "is a type");
    describeMembers(name, type);
    type.getBaseTypes()?.forEach((base) => console.log(name, "extends", show(base)));
  }
  if (name in values) {
    console.log(name, "is a value");
    const type = checker.getTypeOfSymbol(symbol);
    if (symbol.flags & ts.SymbolFlags.Class) {
      describeMembers(`typeof ${name}`, type);
      type.getConstructSignatures().forEach((signature) => describeSignature(`new ${name}`, signature));
      for (let base = Object.getPrototypeOf(values[name]); base.name; base = Object.getPrototypeOf(base)) {
        console.log(name, "extends", base.name);
      }
    } else {
      describeType(name, type);
    }
  }
}
