// The parts of a statement that are Postgres's. Each goes to its parser alone, behind a prefix that makes it whole.
import type { CreateStmt, Node } from 'libpg-query';
import { namesOf } from '../parse/literals.js';
import { parseStatements } from '../parse/parse.js';
import { SourceText } from '../parse/source-text.js';
import type { Token } from '../parse/tokens.js';
import { Refusal } from '../refusal.js';
import type { Option } from '../statement.js';

/** The script's text from the first of some tokens to the last. */
export function textOf(script: string, tokens: readonly Token[]): string {
  return script.slice(tokens[0].at, tokens[tokens.length - 1].end);
}

export function parseTable(source: SourceText): CreateStmt {
  const [{ stmt }] = parseStatements(source);
  return stmt && 'CreateStmt' in stmt ? stmt.CreateStmt : {};
}

function valueOf(node: Node | undefined, at: number): Option['value'] {
  if (!node) return true;
  if ('Integer' in node) return node.Integer.ival ?? 0;
  if ('Float' in node) return Number(node.Float.fval?.replaceAll('_', ''));
  if ('String' in node) return node.String.sval ?? '';
  if ('TypeName' in node && !node.TypeName.typmods && !node.TypeName.arrayBounds && !node.TypeName.setof) {
    return namesOf(node.TypeName.names).join('.');
  }
  throw new Refusal("an option's value is a string, a number, true, false or a word.", at);
}

/** Reads the brackets after WITH. */
export function readOptions(script: string, tokens: readonly Token[] | undefined): Option[] {
  if (!tokens) return [];
  const interval = tokens.find(({ word }, n) => word === 'interval' && tokens[n + 1].word.startsWith("'"));
  if (interval) {
    throw new Refusal(
      "an option's duration is a plain string. Write '5 seconds', without INTERVAL.",
      interval.at,
    );
  }
  const source = new SourceText(textOf(script, tokens), 'CREATE TABLE t () WITH ', tokens[0].at);
  // The parse tree does not tell true from 'true'.
  const lastWords = tokens.filter((_, n) => {
    const next = tokens.at(n + 1);
    return n === tokens.length - 2 || (next?.word === ',' && next.depth === tokens[0].depth + 1);
  });
  return (parseTable(source).options ?? []).flatMap((node, n) => {
    if (!('DefElem' in node)) return [];
    const { defnamespace, defname = '', arg, location = 0 } = node.DefElem;
    const at = source.fromByte(location);
    const { word } = lastWords[n];
    const value = word === 'true' || word === 'false' ? word === 'true' : valueOf(arg, at);
    return { name: defnamespace ? `${defnamespace}.${defname}` : defname, value, at };
  });
}
