// JavaScript, and the shell's own lines such as `use shop`, as a syntax tree.

import { type AnyNode, type Node, type Options, Parser, type Program, tokTypes } from 'acorn';
import { ShellError } from './error.js';

/** A line such as `show dbs`. */
export interface Command extends Node {
  type: 'Command';
  name: string;
  argument: string;
}

export type Syntax = AnyNode | Command;

const OPTIONS: Options = {
  ecmaVersion: 'latest',
  allowAwaitOutsideFunction: true,
  allowHashBang: true,
  preserveParens: true,
};

/** A word and its argument, or a word alone, up to the end of the statement. */
const COMMAND =
  /(?:(use|show)[ \t]+(?:(["'])(.*?)\2|([^\s;=(}]+))|(it|help|cls|exit|quit))(?=[ \t]*(?:[;}\r\n]|\/\/|$))/y;

/** What a plugin sees of acorn. */
interface Internals {
  input: string;
  type: unknown;
  start: number;
  pos: number;
  scopeStack: unknown[];
  startNode(): Node;
  finishNode(node: Node, type: string): Node;
  next(): void;
  parseStatement(...args: unknown[]): Node;
}

const withCommands = (Base: typeof Parser) =>
  class extends (Base as unknown as new () => Internals) {
    override parseStatement(...args: unknown[]): Node {
      COMMAND.lastIndex = this.start;
      const match = this.type === tokTypes.name ? COMMAND.exec(this.input) : null;
      if (!match) return super.parseStatement(...args);
      const [text, verb, , quoted, bare, word] = match;
      if (word && this.scopeStack.length > 1) return super.parseStatement(...args);
      const node = Object.assign(this.startNode(), { name: verb ?? word, argument: quoted ?? bare ?? '' });
      this.pos = this.start + text.length;
      this.next();
      // The last token was only the first word.
      return Object.assign(this.finishNode(node, 'Command'), { end: node.start + text.length });
    }
  } as unknown as typeof Parser;

/** `{ a: 1 }` alone is a document, not a block. */
function asDocument(source: string): Syntax | undefined {
  if (!/^\s*\{/.test(source)) return undefined;
  try {
    const expression = Parser.parseExpressionAt(source, 0, OPTIONS);
    if (!/^[\s;]*$/.test(source.slice(expression.end))) return undefined;
    return { type: 'ExpressionStatement', expression, start: expression.start, end: expression.end };
  } catch {
    return undefined;
  }
}

const parseProgram = (source: string): Program => Parser.extend(withCommands).parse(source, OPTIONS);

type ParseFailure = SyntaxError & { pos: number; raisedAt: number };

/** The statements of an input. */
export function parse(source: string): Syntax[] {
  const document = asDocument(source);
  if (document) return [document];
  try {
    return parseProgram(source).body.filter(({ type }) => type !== 'EmptyStatement');
  } catch (error) {
    const { message, pos, raisedAt } = error as ParseFailure;
    const last = source.trimEnd().length;
    if (pos >= last) throw new ShellError(new SyntaxError('Unexpected end of input'), source, last - 1, last);
    const cause = new SyntaxError(message.replace(/ \(\d+:\d+\)$/, ''));
    throw new ShellError(cause, source, pos ?? 0, Math.max(raisedAt ?? 0, (pos ?? 0) + 1));
  }
}

/** Whether an input has begun something, such as a block, that a further line could finish. */
export function isUnfinished(source: string): boolean {
  if (asDocument(source)) return false;
  // An open document fails as a block at its second field, long before the end.
  const readings = /^\s*\{/.test(source) ? [source, `0,${source}`] : [source];
  return readings.some((text) => {
    try {
      parseProgram(text);
      return false;
    } catch (error) {
      const { message, pos } = error as ParseFailure;
      return pos >= text.trimEnd().length || /^Unterminated (template|comment)/.test(message);
    }
  });
}
