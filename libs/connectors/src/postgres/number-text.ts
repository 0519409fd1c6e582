/** So many digits are exact in a double, as is their power of ten, so one division rounds as `Number` does. */
const EXACT_LENGTH = 15;

/** As `Number`, which takes several times as long over text that it has not seen before. */
export function parseNumber(text: string): number {
  const first = text.charCodeAt(0) === 45 /* - */ ? 1 : 0;
  if (text.length === first || text.length - first > EXACT_LENGTH) return Number(text);
  let units = 0;
  let divisor = 0;
  for (let at = first; at < text.length; at++) {
    const digit = text.charCodeAt(at) - 48;
    if (digit >= 0 && digit <= 9) {
      units = units * 10 + digit;
      divisor *= 10;
    } else if (digit === -2 /* . */ && divisor === 0 && at > first) divisor = 1;
    else return Number(text);
  }
  const value = divisor === 0 ? units : units / divisor;
  return first === 0 ? value : -value;
}
