import type { Expected } from '../model.js';
import { STREAMS, type Row } from '../topics.js';
import type { Workload } from '../workload.js';
import { Checksum, hashOf, type Digest } from './checksum.js';
import { Continuity } from './continuity.js';

/** What a subscriber gets, in the process or over the wire. The wire has no `before` and no `sequence`. */
export type Delivery =
  | {
      readonly type: 'snapshot' | 'insert' | 'update' | 'delete';
      readonly row: Row;
      readonly before?: Row;
      readonly sequence?: number;
    }
  | { readonly type: 'lagged'; readonly missed: number }
  | { readonly type: 'reset' | 'ready' | 'watermark' };

export interface Terms {
  readonly topic: string;
  /** The one that its filter passes. */
  readonly lane?: number;
  /** The topic's sequence when it subscribed, if that is known. */
  readonly from?: number;
  /** It may be told that it has missed changes. */
  readonly lossy?: boolean;
  /** It may get one change for several. */
  readonly conflates?: boolean;
  /** It takes one change in so many. */
  readonly sample?: number;
}

/** Checks what one subscriber gets, in constant space. Each method gives what is wrong. */
export interface Replica {
  take(delivery: Delivery): string | undefined;
  differenceFrom(expected: Expected): string | undefined;
}

export function replicaOf(terms: Terms, workload: Workload): Replica {
  return STREAMS.includes(terms.topic) ? new StreamReplica(terms, workload) : new TableReplica(terms);
}

export function digestFor({ whole, lanes }: Expected, lane: number | undefined): Digest {
  return lane === undefined ? whole! : lanes![lane];
}

const lossOf = ({ lossy }: Terms, missed: number): string | undefined =>
  lossy ? undefined : `missed ${missed} changes, though its strategy loses none`;

class StreamReplica implements Replica {
  private series: Continuity;

  constructor(
    private readonly terms: Terms,
    private readonly workload: Workload,
  ) {
    this.series = new Continuity(terms.from && workload.countIn(terms.lane, terms.from));
  }

  take(delivery: Delivery): string | undefined {
    const { terms, workload } = this;
    if (delivery.type === 'reset') {
      this.series = new Continuity();
      if (!terms.lossy && !terms.conflates) return 'was reset, though its strategy loses nothing';
    }
    if (delivery.type === 'lagged') {
      this.series.lagged(delivery.missed);
      return lossOf(terms, delivery.missed);
    }
    if (!('row' in delivery)) return undefined;
    const { row, sequence = row.n as number } = delivery;
    if (hashOf(row) !== hashOf(workload.event(sequence)) || row.lane !== (terms.lane ?? row.lane))
      return `got the wrong row at ${sequence}: ${JSON.stringify(row)}`;
    return this.series.next(workload.countIn(terms.lane, sequence));
  }

  differenceFrom({ sequence }: Expected): string | undefined {
    const { lane, sample = 1 } = this.terms;
    return this.series.shortOf(this.workload.countIn(lane, sequence), sample - 1);
  }
}

class TableReplica implements Replica {
  private checksum = new Checksum();
  private series: Continuity;
  /** A filter and conflation leave gaps in the sequence, and only the checksum can tell whether those were right. */
  private readonly consecutive: boolean;
  private latest = 0;

  constructor(private readonly terms: Terms) {
    this.series = new Continuity(terms.from);
    this.consecutive = terms.lane === undefined && !terms.conflates;
  }

  take(delivery: Delivery): string | undefined {
    if (delivery.type === 'reset') this.checksum = new Checksum();
    if (delivery.type === 'lagged') {
      this.series.lagged(delivery.missed);
      return lossOf(this.terms, delivery.missed);
    }
    if (!('row' in delivery)) return undefined;
    const { type, row, before, sequence } = delivery;
    if (before) this.checksum.remove(before);
    if (type === 'delete') this.checksum.remove(row);
    else this.checksum.add(row);
    if (type === 'snapshot') this.series = new Continuity(sequence);
    else if (this.consecutive) return this.series.next(sequence!);
    else if (!this.terms.conflates && sequence !== undefined) return this.rise(sequence);
    return undefined;
  }

  differenceFrom(expected: Expected): string | undefined {
    const { lane, lossy, sample = 1 } = this.terms;
    return (
      (this.consecutive ? this.series.shortOf(expected.sequence, sample - 1) : undefined) ??
      (lossy ? undefined : this.checksum.differenceFrom(digestFor(expected, lane)))
    );
  }

  private rise(sequence: number): string | undefined {
    const { latest } = this;
    this.latest = sequence;
    return sequence > latest ? undefined : `got ${sequence} after ${latest}`;
  }
}
