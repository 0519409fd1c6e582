import { compile, type Schema } from '../../../data/src/index.js';
import type { Expression } from '../expression.js';
import type { Program } from '../filter.js';
import { generate } from '../generate.js';
import { findEqualities } from './equality.js';

export function compileProgram(condition: Expression, schema: Schema): Program {
  const { bindings, setup, steps, result } = generate(condition);
  const { test, find } = compile<Pick<Program, 'test' | 'find'>>(
    bindings,
    `return {
      test(chunk, at, args) {
        ${setup}
        ${steps}
        return (${result}) === true;
      },
      find(chunk, at, end, args) {
        ${setup}
        try {
          for (; at < end; at++) {
            ${steps}
            if ((${result}) === true) return at;
          }
        } catch {
          return at;
        }
        return end;
      },
    };`,
  );
  return { test, find, equalities: findEqualities(condition, schema) };
}
