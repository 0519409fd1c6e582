import { suggest, typeOfSpec, type SchemaSpec } from '../../data/src/index.js';

/** A column's type as a user would declare it. */
export function declarableType(spec: string): string {
  return spec.replace('int53', 'int');
}

/** Why a user's declaration does not fit a topic's column, if it does not. It may be wider: nullable, or plain `numeric`. */
export function columnMismatch(
  { columns, visible }: SchemaSpec,
  declared: { readonly name: string; readonly type?: string },
): string | undefined {
  const { name } = declared;
  const names = columns.slice(0, visible).map((column) => column.name);
  if (!names.includes(name)) {
    const folded = name !== name.toLowerCase() && names.includes(name.toLowerCase());
    const hint = folded
      ? `SQL folds a name to lower case unless it is quoted: AS "${name}".`
      : suggest(name, names);
    return `there is no column "${name}". ${hint}`;
  }
  if (declared.type === undefined) return undefined;
  const spec = columns[names.indexOf(name)].type;
  const [actual, wanted] = [spec, declared.type].map(typeOfSpec);
  const { precision, scale } = wanted.type;
  const fits =
    actual.type.name === 'int53'
      ? ['int', 'double'].includes(wanted.type.name)
      : actual.type.name === wanted.type.name &&
        (precision === undefined || (precision === actual.type.precision && scale === actual.type.scale));
  if (!fits)
    return `column "${name}" is '${declarableType(spec)}', not '${declared.type}'. Declare that, or cast it.`;
  if (actual.nullable && !wanted.nullable)
    return `column "${name}" can be NULL. Declare it as '${declared.type}?', or use coalesce().`;
  return undefined;
}
