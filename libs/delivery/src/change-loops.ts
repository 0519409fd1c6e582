import {
  changeLoopCode,
  compile,
  type Change,
  type ChangeBuilder,
  type ChangeLoop,
} from '../../data/src/index.js';
import type { Segment } from './segment.js';

/** Freezing a change costs as much as some tens of private copies, so only a crowd of callbacks shares them. */
const CROWD = 64;
const SHARED_CHANGES = 4096;
/** With the line above, this bounds what the shared changes keep alive. */
const MAX_SHARED_ROW_BYTES = 1024;
const MAX_KINDS = 64;

/**
 * The compiled loops that call a feed's callbacks. Each kind of callback has loops of its own, in which V8 can
 * inline it. Past a bound, new kinds go through the loops of kind `''`, which is as right but slower.
 */
export class ChangeLoops {
  /** How many callbacks would take shared changes. */
  sharers = 0;
  private readonly own = new Map<string, ChangeLoop>();
  private readonly sharing = new Map<string, ChangeLoop>();
  private tagged: ChangeLoop | undefined;
  /** Frozen changes, by sequence modulo its length. It holds those after `sharedFrom`, up to `sharedTo`. */
  private shared: (Change | undefined)[] | undefined;
  private sharedFrom = 0;
  private sharedTo = 0;
  /** Neither a Uint8Array nor a deep JSON value can be frozen cheaply. */
  private readonly freezable: boolean;

  constructor(private readonly changes: ChangeBuilder) {
    this.freezable = changes.schema.columns.every(
      ({ type }) => type.name !== 'bytes' && type.name !== 'json',
    );
  }

  /** Gives each call objects of its own. */
  ownLoop(kind: string): ChangeLoop {
    return loopIn(this.own, kind, () => this.changes.compileLoop());
  }

  /** As `ownLoop`, for changes of which some have tags. */
  get taggedLoop(): ChangeLoop {
    const call = 'result = callback(changes.liveIn(chunk, at, before + at, timestamp));';
    return (this.tagged ??= compile<ChangeLoop>(
      { changes: this.changes },
      changeLoopCode('const { chunk, timestamp } = run;', call),
    ));
  }

  /** Gives the frozen changes that `share` has made ready. */
  sharingLoop(kind: string): ChangeLoop {
    return loopIn(this.sharing, kind, () =>
      compile(
        { shared: this.shared },
        changeLoopCode('', `result = callback(shared[(before + at) & ${SHARED_CHANGES - 1}]);`),
      ),
    );
  }

  /** Makes these rows ready for a sharing loop, if sharing them pays. */
  share(segment: Segment, start: number, end: number): boolean {
    if (this.sharers < CROWD || !this.freezable) return false;
    const base = segment.sequence - segment.start;
    // A straggler must not push out what the crowd is reading.
    if (base + start < this.sharedFrom) return false;
    if (base + end <= this.sharedTo) return true;
    if (segment.bytes > (segment.end - segment.start) * MAX_SHARED_ROW_BYTES) return false;
    const shared = (this.shared ??= new Array<Change | undefined>(SHARED_CHANGES).fill(undefined));
    if (base + start > this.sharedTo) this.sharedFrom = this.sharedTo = base + start;
    for (let at = this.sharedTo - base; at < end; at++) {
      const change = this.changes.live(segment, at);
      Object.freeze(change.row);
      if (change.type === 'update') Object.freeze(change.before);
      shared[change.sequence & (SHARED_CHANGES - 1)] = Object.freeze(change);
    }
    this.sharedTo = base + end;
    this.sharedFrom = Math.max(this.sharedFrom, this.sharedTo - SHARED_CHANGES);
    return true;
  }
}

function loopIn(loops: Map<string, ChangeLoop>, kind: string, create: () => ChangeLoop): ChangeLoop {
  const key = loops.has(kind) || loops.size < MAX_KINDS ? kind : '';
  let loop = loops.get(key);
  if (!loop) loops.set(key, (loop = create()));
  return loop;
}
