/** Where a variable's value stands in the text after, and its reference in the text before. */
export interface Replacement {
  readonly name: string;
  readonly at: number;
  readonly value: string;
  readonly reference: string;
  readonly isDefault: boolean;
}

const REFERENCE = /\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-((?:(?!\$\{)[^}])*))?\})?/g;

/** Replaces `${VAR}` and `${VAR:-default}`, and `$${` by `${`. A value is never searched for references itself. */
export function substitute(
  text: string,
  env: NodeJS.ProcessEnv,
  refuse: (reason: string, offset: number) => never,
): { text: string; replacements: Replacement[] } {
  const replacements: Replacement[] = [];
  let growth = 0;
  const replace = (
    reference: string,
    name: string | undefined,
    fallback: string | undefined,
    offset: number,
  ): string => {
    let [value, isDefault] = ['${', true];
    if (reference !== '$${') {
      if (!name)
        return refuse(
          'A variable is written ${NAME} or ${NAME:-default}. For the text "${", write "$${".',
          offset,
        );
      const given = Object.hasOwn(env, name) ? env[name] : undefined;
      isDefault = fallback !== undefined && !given;
      value =
        (isDefault ? fallback : given) ??
        refuse(`The variable ${name} is not set. Set it, or give a default: \${${name}:-value}.`, offset);
    }
    replacements.push({ name: name ?? '', at: offset + growth, value, reference, isDefault });
    growth += value.length - reference.length;
    return value;
  };
  return { text: text.replace(REFERENCE, replace), replacements };
}

/** Only what reads back the same, so that no digit of "007" or of a long id is lost. */
export function typed(text: string): string | number | boolean {
  if (text === 'true' || text === 'false') return text === 'true';
  return Number.isFinite(Number(text)) && String(Number(text)) === text ? Number(text) : text;
}

/** The place in the text as it was written, of a place in the text after its replacements. */
export function offsetBefore(offset: number, replacements: readonly Replacement[]): number {
  let growth = 0;
  for (const { at, value, reference } of replacements) {
    if (offset < at + value.length) return Math.min(offset, at) - growth;
    growth += value.length - reference.length;
  }
  return offset - growth;
}
