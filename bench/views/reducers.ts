// Functions for db-ivm's `reduce`, which is given all the values of a key, each with its multiplicity.

type Weighted = [value: number, times: number][];

export function greatest(values: Weighted): Weighted {
  let most = -Infinity;
  for (const [value] of values) if (value > most) most = value;
  return values.length > 0 ? [[most, 1]] : [];
}

export function counted(values: Weighted): Weighted {
  let count = 0;
  for (const [, times] of values) count += times;
  return count > 0 ? [[count, 1]] : [];
}

export function mean(values: Weighted): Weighted {
  let sum = 0;
  let count = 0;
  for (const [value, times] of values) {
    sum += value * times;
    count += times;
  }
  return count > 0 ? [[sum / count, 1]] : [];
}

export const present = (values: Weighted): Weighted => (values.length > 0 ? [[1, 1]] : []);
