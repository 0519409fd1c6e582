import type { Comparison, Expression } from './expression.js';
import { keepsValue } from './routines/casts.js';
import { routineOf } from './routines/catalog.js';
import type { Scalar, Type } from './types.js';
import { readJson } from './values/json.js';
import { ORDERINGS } from './values/ordering.js';
import { keyFunction } from './values/value-set.js';

/** Code for the value of an expression in row `at` of `chunk`, given the parameters in `args`. */
export interface Code {
  readonly bindings: Record<string, unknown>;
  /** Statements to run once for a chunk. */
  readonly setup: string;
  /** Statements to run for each row. */
  readonly steps: string;
  /** After those, the value, or `null` for NULL. */
  readonly result: string;
}

/**
 * Code that is cheap to repeat and cannot fail. The NULL test stands apart from the value so that a number read
 * from a lane never shares a variable with `null`, which would box it.
 */
interface Term {
  /** Meaningless if the term is NULL. */
  readonly value: string;
  readonly isNull?: string;
}

/** Each local takes a word of stack, so the parameters past these are read where they are used. */
const LOCAL_PARAMETERS = 64;
const OPERATORS = { '=': '===', '<>': '!==', '<': '<', '<=': '<=', '>': '>', '>=': '>=' };

export function generate(expression: Expression): Code {
  return new Generator().code(expression);
}

function nullIfAny(terms: readonly Term[], value: string): string {
  const tests = terms.flatMap(({ isNull }) => isNull ?? []);
  return tests.length === 0 ? value : `${tests.join(' || ')} ? null : ${value}`;
}

function orNull(term: Term): string {
  return nullIfAny([term], term.value);
}

function whenPresent({ isNull }: Term, condition: string): string {
  return isNull ? `!(${isNull}) && ${condition}` : condition;
}

/** Writes flat statements: V8 parses nested expressions by recursion, and a tree may be deep. */
class Generator {
  private readonly bound = new Map<unknown, string>();
  private readonly declarations = new Set<string>();
  private readonly steps: string[] = [];
  private readonly locals = new Map<number, Term>();
  /** Temporaries are a stack: `t0` up to this one hold values that are still needed. */
  private live = 0;
  private labels = 0;

  code(expression: Expression): Code {
    const result = orNull(this.term(expression));
    const bindings = Object.fromEntries(Array.from(this.bound, ([value, name]) => [name, value]));
    return { bindings, setup: [...this.declarations].join('\n'), steps: this.steps.join('\n'), result };
  }

  private bind(value: unknown): string {
    const name = this.bound.get(value) ?? `b${this.bound.size}`;
    this.bound.set(value, name);
    return name;
  }

  private routine(id: string): string {
    const { run, cached } = routineOf(id);
    return this.bind(cached?.() ?? run);
  }

  private cell(lane: number): string {
    this.declarations.add(`const lane${lane} = chunk[${lane}];`);
    return `lane${lane}[at]`;
  }

  private parameter(index: number): string {
    if (index >= LOCAL_PARAMETERS) return `args[${index}]`;
    this.declarations.add(`const arg${index} = args[${index}];`);
    return `arg${index}`;
  }

  private term(node: Expression): Term {
    const holding = (value: string): Term => ({
      value,
      isNull: node.nullable ? `${value} === null` : undefined,
    });
    // The Map of bindings would take -0 for 0.
    if (node.kind === 'constant') return holding(Object.is(node.value, -0) ? '(-0)' : this.bind(node.value));
    if (node.kind === 'parameter') return holding(this.parameter(node.index));
    if (node.kind === 'local') return this.locals.get(node.id) as Term;
    if (node.kind === 'column' && node.type !== 'json') {
      const cell = this.cell(node.lane);
      const isNull = node.nullLane > 0 ? `${this.cell(node.nullLane)} !== 0` : holding(cell).isNull;
      return { value: node.type === 'boolean' ? `(${cell} !== 0)` : cell, isNull };
    }
    if (node.kind === 'call' && keepsValue(node.routine)) return this.term(node.operands[0]);
    const slot = this.live++;
    const target = `t${slot}`;
    this.declarations.add(`let ${target};`);
    this.compute(node, target);
    this.live = slot + 1;
    return holding(target);
  }

  private compute(node: Expression, target: string): void {
    switch (node.kind) {
      case 'and':
      case 'or':
      case 'case':
      case 'coalesce':
      case 'greatest':
      case 'least':
      case 'array':
        return this.inTurn(node, target);
      case 'let': {
        const outer = this.locals.get(node.id) as Term;
        this.locals.set(node.id, this.term(node.operands[0]));
        this.steps.push(`${target} = ${orNull(this.term(node.operands[1]))};`);
        this.locals.set(node.id, outer);
        return;
      }
      default: {
        const terms: Term[] = [];
        for (const operand of node.operands) terms.push(this.term(operand));
        this.steps.push(`${target} = ${this.combine(node, terms)};`);
      }
    }
  }

  /** For the nodes that need all their operands at once. */
  private combine(node: Expression, terms: readonly Term[]): string {
    const [a, b] = terms;
    const type = node.operands[0]?.type;
    switch (node.kind) {
      case 'column': {
        const cell = this.cell(node.lane);
        return `${node.nullable ? `${cell} === null ? null : ` : ''}${this.bind(readJson)}(${cell})`;
      }
      case 'call': {
        const values = terms.map(({ value }) => value);
        return nullIfAny(terms, `${this.routine(node.routine)}(${values.join(', ')})`);
      }
      case 'compare':
        return nullIfAny(terms, this.compare(type, a.value, node.operator, b.value));
      case 'not':
        return nullIfAny(terms, `!${a.value}`);
      case 'isNull':
        return a.isNull ?? 'false';
      case 'isTrue':
        return whenPresent(a, a.value);
      case 'distinct': {
        const [left, right] = terms.map(({ isNull = 'false' }) => `(${isNull})`);
        return `${left} || ${right} ? ${left} !== ${right} : ${this.compare(type, a.value, '<>', b.value)}`;
      }
      case 'in': {
        const keyOf = keyFunction(type as Scalar);
        const key = keyOf ? `${this.bind(keyOf)}(${a.value})` : a.value;
        const found = `${b.value}.has(${key}) || (${b.value}.has(null) ? null : false)`;
        // Nothing is in an empty list, not even NULL.
        return nullIfAny(
          [b],
          a.isNull ? `${a.isNull} ? (${b.value}.size > 0 ? null : false) : ${found}` : found,
        );
      }
      default:
        throw new Error(`There is no code for ${node.kind}.`);
    }
  }

  /** For the nodes that take any number of operands, one at a time, and may stop early. */
  private inTurn({ kind, type, operands }: Expression, target: string): void {
    const label = `done${this.labels++}`;
    const first = kind === 'array' ? '[]' : kind === 'and' ? 'true' : kind === 'or' ? 'false' : 'null';
    const finish = (value: string): string => `{ ${target} = ${value}; break ${label}; }`;
    const { live, steps } = this;
    steps.push(`${target} = ${first}; ${label}: {`);
    for (let n = 0; n < operands.length; n++) {
      const term = this.term(operands[n]);
      const { value, isNull } = term;
      if (kind === 'and' || kind === 'or') {
        if (isNull) steps.push(`if (${isNull}) ${target} = null; else`);
        steps.push(kind === 'and' ? `if (!${value}) ${finish('false')}` : `if (${value}) ${finish('true')}`);
      } else if (kind === 'coalesce') {
        steps.push(`if (${whenPresent(term, 'true')}) ${finish(value)}`);
      } else if (kind === 'array') {
        steps.push(`${target}.push(${orNull(term)});`);
      } else if (kind === 'case') {
        const isResult = n % 2 === 1 || n === operands.length - 1;
        if (!isResult) steps.push(`if (${whenPresent(term, value)}) {`);
        else steps.push(finish(orNull(term)) + (n % 2 === 1 ? ' }' : ''));
      } else {
        const beats = this.compare(type, value, kind === 'greatest' ? '>' : '<', target);
        steps.push(`if (${whenPresent(term, `(${target} === null || ${beats})`)}) ${target} = ${value};`);
      }
      this.live = live;
    }
    steps.push('}');
  }

  private compare(type: Type, a: string, operator: Comparison, b: string): string {
    const ordering = ORDERINGS[type as Scalar];
    const native = `${a} ${OPERATORS[operator]} ${b}`;
    if (!ordering || (type === 'text' && (operator === '=' || operator === '<>'))) return native;
    const exact = `${this.bind(ordering)}(${a}, ${b}) ${OPERATORS[operator]} 0`;
    // Only NaN needs the call, and a call that V8 does not inline boxes its floats.
    return type === 'real' || type === 'double'
      ? `(${a} === ${a} && ${b} === ${b} ? ${native} : ${exact})`
      : exact;
  }
}
