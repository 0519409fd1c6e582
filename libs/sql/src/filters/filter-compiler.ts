import { preview, type Schema } from '../../../data/src/index.js';
import { bindCondition } from '../bind/bind.js';
import { budgeted } from '../bind/constant-budget.js';
import { topicScope } from '../bind/scope.js';
import type { Filter, Program } from '../filter.js';
import { parseCondition } from '../parse/parse.js';
import { Refusal, refusingFailure } from '../refusal.js';
import type { Syntax } from '../syntax.js';
import { BoundedCache } from './bounded-cache.js';
import { lift, type Slot } from './lift.js';
import { ObjectForm } from './object-form.js';
import { converterFor, type Converter, type Origin } from './parameters.js';
import { compileProgram } from './program.js';

/** All that the filters of one text, or of one shape of object, have in common. */
interface Template {
  readonly program: Program;
  readonly origins: readonly Origin[];
  readonly converters: readonly Converter[];
  readonly slots: readonly Slot[];
  readonly constantBytes: number;
}

/** Compiles the filters of one topic. Those that differ only in their values share a program. */
export class FilterCompiler {
  private readonly texts = new BoundedCache<Template>(({ constantBytes }) => constantBytes);
  private readonly objects = new BoundedCache<Template>();
  private readonly programs = new BoundedCache<Program>();

  constructor(private readonly schema: Schema) {}

  /** `owner` starts the message of each error that this throws. SQL text needs `loadParser()` to have resolved. */
  compile(owner: string, where: string | object, params: readonly unknown[] | undefined): Filter {
    try {
      return typeof where === 'string' ? this.fromText(where, params) : this.fromObject(where, params);
    } catch (error) {
      throw error instanceof Refusal
        ? error.explain(owner, typeof where === 'string' ? where : undefined)
        : error;
    }
  }

  private fromText(text: string, params: readonly unknown[] = []): Filter {
    const template = this.texts.get(text) ?? this.texts.add(text, this.template(parseCondition(text)));
    if (!Array.isArray(params)) throw new Refusal(`params must be an array, not ${preview(params)}.`);
    const { origins } = template;
    if (params.length !== origins.length) {
      const wanted = origins.length === 1 ? '1 parameter' : `${origins.length} parameters`;
      const at = origins[params.length]?.at ?? 0;
      throw new Refusal(`the filter takes ${wanted}, but params has ${params.length}.`, at);
    }
    return instantiate(template, params);
  }

  private fromObject(where: object, params: unknown): Filter {
    if (params !== undefined) throw new Refusal('params go with SQL text. An object holds its own values.');
    const form = new ObjectForm(this.schema, where);
    const template =
      this.objects.get(form.shape) ??
      this.objects.add(form.shape, this.template(form.syntax(), form.origins()));
    return instantiate(template, form.values);
  }

  private template(syntax: Syntax, given?: readonly Origin[]): Template {
    const { result, bytes } = budgeted(0, () => bindCondition(syntax, topicScope(this.schema)));
    const { expression: bound, parameters } = result;
    const { expression, slots, shape } = lift(bound);
    const origins = given ?? parameters.map(({ at }, index) => ({ label: `$${index + 1}`, at }));
    return {
      program: this.programs.get(shape) ?? this.programs.add(shape, compileProgram(expression, this.schema)),
      origins,
      converters: parameters.map(({ type }, index) => converterFor(type, origins[index])),
      slots,
      constantBytes: bytes,
    };
  }
}

function instantiate({ program, converters, slots }: Template, values: readonly unknown[]): Filter {
  const parameters = converters.map((convert, index) => convert(values[index]));
  // `map` allocates the exact length, where `push` would leave each subscriber room to grow.
  return { program, args: refusingFailure(0, () => slots.map((slot) => slot(parameters))) };
}
