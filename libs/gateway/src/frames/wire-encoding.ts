import type { Format } from '../../../client/src/protocol.js';
import type { Encoding } from '../../../core/src/index.js';
import type { Point, Run } from '../../../data/src/index.js';
import type { Scope } from '../scope.js';
import type { Seal } from '../seal.js';
import { arrowRows } from './arrow-rows.js';
import { WireFrame } from './frame.js';
import { rowWriter, type RowWriter } from './json-rows.js';
import { keysOf, visibleRuns } from './visible.js';

/** Writes one scope's messages in one format. */
export class WireEncoding implements Encoding<WireFrame> {
  private readonly writeRows: RowWriter | undefined;

  constructor(
    private readonly scope: Scope,
    private readonly seal: Seal,
    format: Format,
  ) {
    if (format !== 'arrow')
      this.writeRows = rowWriter(scope.topic.schema, scope.columns, format === 'arrays');
  }

  changes(all: readonly Run[], point: Point | undefined, more: boolean): WireFrame {
    const { scope, seal, writeRows } = this;
    const runs = visibleRuns(scope, all);
    const empty = runs.length === 0;
    const position = point === undefined ? undefined : seal.position(point);
    const head = `"type":"changes"${position ? `,"position":"${position}"` : ''}${more ? ',"more":true' : ''}`;
    if (!writeRows) return new WireFrame(head, empty, position, arrowRows(scope, seal, runs));
    let rows = '';
    for (const run of runs) rows += writeRows(run, seal.keyAt);
    return new WireFrame(`${head},"changes":[${rows.slice(1)}]`, empty, position);
  }

  order(runs: readonly Run[], previous: WireFrame | undefined): WireFrame {
    const frame = WireFrame.of({
      type: 'order',
      keys: keysOf(runs, this.seal.keyAt as NonNullable<Seal['keyAt']>),
    });
    return previous && frame.says(previous) ? previous : frame;
  }
}
