import type { Volume } from './volume.js';
import type { Emit } from './workload.js';

/** For a peer that hands over rows whether or not they have changed: passes on those that have. */
export function changedVolumes(emit: Emit<Volume>): (row: Volume) => void {
  const shown = new Map<string, Volume>();
  return (row) => {
    const old = shown.get(row.symbol);
    if (old?.volume === row.volume && old.trades === row.trades) return;
    shown.set(row.symbol, row);
    emit(row, 1);
  };
}
