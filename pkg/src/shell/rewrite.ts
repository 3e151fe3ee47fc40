// Rewrites a statement so that it waits for the database without `await`, can be interrupted, and knows where it is.
//
// Every call becomes a step of the function's Frame (see runtime.ts), and every loop gets a tick. What a statement
// declares at the top level becomes an assignment to the shell's variables. No rewritten expression starts with a
// bracket, since that could join it to a line above that has no semicolon.

import type * as Ast from 'acorn';
import type { Syntax } from './parse.js';
import { FRAME as F, SCRIPT as S, type Site, SOURCE_MARK } from './runtime.js';
import { STATICS } from './statics.js';

type FunctionNode = Ast.FunctionDeclaration | Ast.FunctionExpression | Ast.ArrowFunctionExpression;
type Loop = Ast.ForStatement | Ast.ForInStatement | Ast.ForOfStatement | Ast.WhileStatement | Ast.DoWhileStatement;
type Continuation = (text: string) => string;

interface Context {
  /** 'top' and 'function' have a Frame. A generator, a parameter or a class field has none, and cannot wait. */
  kind: 'top' | 'function' | 'frameless';
  /** The names declared with `var`. */
  vars: Set<string>;
}

const step = (start: string) => `${F}.take(${start} && await ${F}.pause())`;
const TICK = `${step(`${F}.tick()`)};`;
const ITEM = `${S}Item`;

const bodyArrow = (statements: string, parameters: string[] = []) =>
  `async (${[F, ...parameters]}) => { try { ${statements} } catch (${ITEM}) { ${F}.hasThrown = true; ${F}.thrown = ${ITEM}; ${F}.locate(${ITEM}) } finally { ${F}.leave() } }`;

const isNode = (value: unknown): value is Syntax => typeof (value as Syntax | undefined)?.type === 'string';

function namesIn(pattern: Ast.Pattern | Ast.AssignmentProperty | null): string[] {
  switch (pattern?.type) {
    case 'Identifier':
      return [pattern.name];
    case 'ObjectPattern':
      return pattern.properties.flatMap(namesIn);
    case 'ArrayPattern':
      return pattern.elements.flatMap(namesIn);
    case 'Property':
      return namesIn(pattern.value);
    case 'AssignmentPattern':
      return namesIn(pattern.left);
    case 'RestElement':
      return namesIn(pattern.argument);
    default:
      return [];
  }
}

const bare = (node: Syntax): Syntax => (node.type === 'ParenthesizedExpression' ? bare(node.expression) : node);

class Rewriter {
  private context: Context = { kind: 'top', vars: new Set() };

  constructor(
    private readonly source: string,
    private readonly sites: Site[],
    private readonly root: Syntax,
  ) {
    Object.seal(this);
  }

  program(): string {
    const statement = this.statements([this.root]);
    return `${S}.enterAsync(${bodyArrow(`${S}.host.declare(${JSON.stringify([...this.context.vars])}); ${statement}`)})`;
  }

  private get hasFrame(): boolean {
    return this.context.kind !== 'frameless';
  }

  private within(context: Context, write: () => string): string {
    const outer = this.context;
    this.context = context;
    const text = write();
    this.context = outer;
    return text;
  }

  private frameless(write: () => string): string {
    return this.within({ kind: 'frameless', vars: new Set() }, write);
  }

  private site(from: number, to: number, callee?: Syntax): number {
    return this.sites.push({ from, to, callee: callee && this.source.slice(callee.start, callee.end) }) - 1;
  }

  /** The node's own text around its rewritten children. */
  private copy(node: Syntax, write = (child: Syntax) => this.text(child)): string {
    const children = Object.values(node).flat().filter(isNode);
    // The longer first, since the key of `{ a = 1 }` lies inside its value.
    children.sort((a, b) => a.start - b.start || b.end - a.end);
    let text = '';
    let position = node.start;
    for (const child of children) {
      if (child.start < position) continue;
      text += this.source.slice(position, child.start) + write(child);
      position = child.end;
    }
    return text + this.source.slice(position, node.end);
  }

  private list(nodes: Syntax[]): string {
    return nodes.map((node) => this.text(node)).join(', ');
  }

  private statements(nodes: Syntax[]): string {
    const mark = (node: Syntax) => (this.hasFrame ? `${F}.site = ${this.site(node.start, node.end)}; ` : '');
    return nodes.map((node) => `${mark(node)}${this.text(node)};`).join('\n');
  }

  private text(node: Syntax): string {
    const { kind } = this.context;
    switch (node.type) {
      case 'Command':
        return `${this.result(this.call(this.site(node.start, node.end), 'void 0', `${S}.host.command`, JSON.stringify([node.name, node.argument])))};`;
      case 'ExpressionStatement':
        return `${this.result(this.text(node.expression))};`;
      case 'BlockStatement':
        return `{ ${this.statements(node.body)} }`;
      case 'SwitchCase':
        return `${node.test ? `case ${this.text(node.test)}` : 'default'}: ${this.statements(node.consequent)}`;
      case 'CatchClause':
        if (!this.hasFrame) break;
        return this.copy(node, (child) =>
          child === node.body ? `{ ${F}.caught(); ${this.text(child)} }` : this.text(child),
        );
      case 'ReturnStatement':
        if (!this.hasFrame) break;
        return `return void (${F}.result = (${node.argument ? this.text(node.argument) : 'void 0'}));`;
      case 'VariableDeclaration':
        return this.declaration(node);
      case 'ClassDeclaration':
        if (node !== this.root || !node.id) break;
        return `${S}.host.declare(["${node.id.name}"]); ${node.id.name} = ${this.copy(node)};`;
      case 'FunctionDeclaration': {
        const text = this.function(node as Ast.FunctionDeclaration);
        return kind === 'top' && node.id ? `{ ${S}.host.assign("${node.id.name}", ${text}) }` : text;
      }
      case 'FunctionExpression':
      case 'ArrowFunctionExpression':
        return this.function(node);
      case 'PropertyDefinition':
        return this.copy(node, (child) =>
          child === node.value ? this.frameless(() => this.text(child)) : this.text(child),
        );
      case 'StaticBlock':
        return this.frameless(() => this.copy(node));
      case 'ForStatement':
      case 'ForInStatement':
      case 'ForOfStatement':
      case 'WhileStatement':
      case 'DoWhileStatement':
        return this.loop(node);
      case 'CallExpression':
      case 'MemberExpression':
        return this.chain(node, (text) => text);
      case 'ChainExpression':
        return `${S}.same(${this.chain(node.expression, (text) => text)})`;
      case 'NewExpression': {
        if (!this.hasFrame) break;
        const site = this.site(node.start, node.end, node.callee);
        return step(`${F}.construct(${site}, ${this.text(node.callee)}, [${this.list(node.arguments)}])`);
      }
      case 'AwaitExpression':
        if (!this.hasFrame) break;
        return step(`${F}.await(${this.text(node.argument)})`);
      case 'SpreadElement':
        if (!this.hasFrame) break;
        return `...${step(`${F}.wait(${S}.whole(${this.text(node.argument)}))`)}`;
      case 'UnaryExpression': {
        const argument = bare(node.argument);
        if (node.operator === 'typeof' && argument.type === 'Identifier') return `${S}.typeOf(() => ${argument.name})`;
        if (node.operator !== 'delete' || argument.type !== 'ChainExpression') break;
        return `${S}.same(${this.chain(argument.expression, (text) => `delete ${text}`)} ?? true)`;
      }
    }
    return this.copy(node);
  }

  /** At the top level, the last expression to run is the statement's value. */
  private result(expression: string): string {
    return this.context.kind === 'top' ? `${F}.result = (${expression})` : expression;
  }

  private call(site: number, self: string, callee: string, args: string): string {
    const all = `${site}, ${self}, ${callee}, ${args}`;
    return this.hasFrame ? step(`${F}.call(${all})`) : `${S}.callAtOnce(${all})`;
  }

  private property(node: Ast.MemberExpression): string {
    return node.computed ? `[${this.text(node.property)}]` : `.${this.text(node.property)}`;
  }

  /** Writes the object of `a.b` or `a?.b` and hands it to `rest`, which `?.` may skip. */
  private object(node: Ast.MemberExpression, rest: Continuation): string {
    return this.chain(node.object, (object) =>
      node.optional ? `(${S}.hold(${object}) == null ? void 0 : ${rest(`${S}.held`)})` : rest(object),
    );
  }

  /** Writes a chain of members and calls, and hands it to `rest`. */
  private chain(node: Syntax, rest: Continuation): string {
    if (node.type === 'MemberExpression') {
      const name = this.source.slice(node.start, node.end);
      if (Object.hasOwn(STATICS, name)) return rest(`${S}.host.statics["${name}"]`);
      // A space, because `1 .toFixed` needs one.
      return this.object(node, (object) => rest(`${object} ${this.property(node)}`));
    }
    if (node.type !== 'CallExpression') return rest(this.text(node));

    const callee = bare(node.callee);
    const args = `[${this.list(node.arguments)}]`;
    if (callee.type === 'Super') {
      return rest(this.hasFrame ? step(`${F}.constructed(super(...${F}.forSuper(${args})))`) : `super(...${args})`);
    }
    const isMethod = callee.type === 'MemberExpression';
    const site = this.site((isMethod && !callee.computed ? callee.property : node).start, node.end, callee);
    const finish = (self: string, method: string) =>
      node.optional
        ? `(${S}.holdMethod(${self}, ${method}) == null ? void 0 : ${rest(this.call(site, `${S}.held`, `${S}.method`, args))})`
        : rest(this.call(site, self, method, args));
    if (!isMethod || Object.hasOwn(STATICS, this.source.slice(callee.start, callee.end))) {
      return this.chain(node.callee, (text) => finish('void 0', text));
    }
    if (callee.object.type === 'Super') return finish('this', `super${this.property(callee)}`);
    return this.object(callee, (object) => finish(`${S}.hold(${object})`, `${S}.held${this.property(callee)}`));
  }

  /** Whether a declaration makes variables of the shell. */
  private lasts(node: Ast.VariableDeclaration): boolean {
    const names = node.declarations.flatMap(({ id }) => namesIn(id));
    if (node.kind === 'var') for (const name of names) this.context.vars.add(name);
    return this.context.kind === 'top' && (node.kind === 'var' || node === this.root);
  }

  private assignments(node: Ast.VariableDeclaration): string {
    const assigned = node.declarations.filter(({ init }) => init || node.kind !== 'var');
    return `void (${['0', ...assigned.map(({ id, init }) => `(${this.text(id)} = ${init ? this.text(init) : 'void 0'})`)]})`;
  }

  private declaration(node: Ast.VariableDeclaration): string {
    if (!this.lasts(node)) return this.copy(node);
    if (node.kind === 'var') return `${this.assignments(node)};`;
    const names = JSON.stringify(node.declarations.flatMap(({ id }) => namesIn(id)));
    const fix = node.kind === 'const' ? `${S}.host.fix(${names});` : '';
    return `${S}.host.declare(${names}); ${this.assignments(node)}; ${fix}`;
  }

  private loop(node: Loop): string {
    const body = `${this.hasFrame ? TICK : `${S}.spin();`} { ${this.statements([node.body])} }`;
    const head = node.type === 'ForStatement' ? node.init : 'left' in node ? node.left : undefined;
    const declaration = head?.type === 'VariableDeclaration' ? head : undefined;
    const lasting = declaration && this.lasts(declaration) ? declaration : undefined;

    if (node.type === 'ForOfStatement' && this.hasFrame) {
      const target = this.text(declaration ? declaration.declarations[0].id : node.left);
      const binding =
        declaration && !lasting ? `${declaration.kind} ${target} = ${ITEM}` : `void (${target} = ${ITEM})`;
      const next = `${ITEM} = ${step(`${F}.wait(${ITEM})`)}; if (${ITEM} === ${S}.end) break;`;
      return `for (let ${ITEM} of ${S}.each(${this.text(node.right)}, ${node.await})) { ${next} ${binding}; ${body} }`;
    }
    return this.copy(node, (child) => {
      if (child === node.body) return `{ ${body} }`;
      if (child !== lasting) return this.text(child);
      return node.type === 'ForStatement' ? this.assignments(lasting) : this.text(lasting.declarations[0].id);
    });
  }

  private function(node: FunctionNode): string {
    if (node.generator) return this.frameless(() => this.copy(node));
    return this.frameless(() => this.copy(node, (child) => (child === node.body ? this.body(node) : this.text(child))));
  }

  private body({ body, params, async, type, start, end }: FunctionNode): string {
    const context: Context = { kind: 'function', vars: new Set() };
    const statements: Syntax[] =
      body.type === 'BlockStatement'
        ? body.body
        : [{ type: 'ReturnStatement', argument: body, start: body.start, end: body.end }];
    const text = this.within(context, () => `${TICK} ${this.statements(statements)} ${F}.result = void 0;`);
    // `var x` in the inner arrow would hide a parameter of that name.
    const repeated = params.flatMap(namesIn).filter((name) => context.vars.has(name));
    const args = [bodyArrow(text, repeated), `[${repeated}]`];
    if (!async && type !== 'ArrowFunctionExpression') args.push('new.target && (() => this)');
    // For `asTyped`. It follows the `return`, and so never runs.
    const typedText = `${SOURCE_MARK}${JSON.stringify(this.source.slice(start, end))}`;
    const isStrict = statements.some((node) => node.type === 'ExpressionStatement' && node.directive === 'use strict');
    return `{ ${isStrict ? '"use strict"; ' : ''}return ${S}.${async ? 'enterAsync' : 'enter'}(${args}); ${typedText} }`;
  }
}

/** An expression that runs one top-level statement. The places where it can fail are added to `sites`. */
export const rewrite = (source: string, statement: Syntax, sites: Site[]): string =>
  new Rewriter(source, sites, statement).program();
