import type { Transaction } from '../../../core/src/public.js';
import { MAX_COMMIT_BYTES, RingsideError } from '../../../data/src/index.js';
import type { Mirror } from './mirror.js';
import { OutOfStep } from './out-of-step.js';
import { isCommit, PgoutputDecoder, type Listener, type Relation } from './pgoutput.js';
import type { ReplicationStream } from './replication.js';
import type { Cells } from './rows.js';

interface Table {
  readonly wanted: readonly boolean[];
  /** Several sources may follow one table. */
  readonly mirrors: readonly Mirror[];
}

/** Reads the stream a transaction at a time. */
export class TransactionReader implements Listener<Table> {
  /** A stream that starts here brings the transactions after the one that has begun. */
  position = 0n;
  private readonly decoder = new PgoutputDecoder(this);
  private transaction: Transaction | undefined = undefined;
  private lookups: Promise<unknown> | undefined = undefined;
  private xid = 0;
  private end: bigint | undefined = undefined;
  /** Of the transaction's messages about our tables. */
  private bytes = 0;

  constructor(
    readonly stream: ReplicationStream,
    private readonly mirrors: readonly Mirror[],
  ) {}

  /** Resolves once a transaction has begun, or to `false` once none is left before `limit`. */
  async next(limit?: bigint): Promise<boolean> {
    const { stream, decoder } = this;
    for (;;) {
      if (!stream.next()) {
        if (limit !== undefined && stream.done >= limit) return false;
        await stream.more();
      } else if (!stream.inTransaction) {
        decoder.decode(stream.bytes, stream.start, stream.end);
        if (limit !== undefined && this.position > limit) return false;
      } else if (isCommit(stream.bytes, stream.start)) {
        // Before Postgres 15, a transaction of other tables comes as an empty one.
        this.end = this.position;
        this.confirm();
      } else return true;
    }
  }

  /** Makes the writes of the transaction that has begun. It gives no promise if all of that had come already. */
  readonly read = (transaction: Transaction): Promise<void> | undefined => {
    const { stream } = this;
    this.transaction = transaction;
    // `next` has stopped at its first message.
    this.decoder.decode(stream.bytes, stream.start, stream.end);
    return this.advance() ? undefined : this.readRest();
  };

  /** The transaction has been committed to the sources. */
  confirm(): void {
    this.stream.done = this.end ?? this.stream.done;
    this.stream.inTransaction = false;
    this.transaction = this.end = undefined;
  }

  begin(xid: number, final: bigint): void {
    this.position = final + 1n;
    this.stream.inTransaction = true;
    this.xid = xid;
    this.bytes = 0;
  }

  commit(end: bigint): void {
    for (const { writes } of this.mirrors) writes.flush(this.open());
    this.end = end;
  }

  relation(relation: Relation): Table | undefined {
    const mirrors = this.mirrors.filter(({ mapping }) => mapping.table.id === relation.id);
    for (const mirror of mirrors) mirror.bind(relation);
    const wanted = relation.columns.map((_, place) => mirrors.some(({ places }) => places.includes(place)));
    return mirrors.length > 0 ? { wanted, mirrors } : undefined;
  }

  insert({ mirrors }: Table, cells: Cells): void {
    const transaction = this.open();
    for (const mirror of mirrors) mirror.insert(transaction, cells);
  }

  update({ mirrors }: Table, cells: Cells, old: Cells | undefined): void {
    const transaction = this.open();
    for (const mirror of mirrors) {
      const lookup = mirror.update(transaction, cells, old, this.xid);
      if (lookup) this.lookups = Promise.all([this.lookups, lookup]);
    }
  }

  delete({ mirrors }: Table, old: Cells): void {
    const transaction = this.open();
    for (const mirror of mirrors) mirror.delete(transaction, old);
  }

  truncate({ mirrors }: Table): void {
    for (const mirror of mirrors) mirror.truncate(this.open());
  }

  /** Decodes until it has to wait, and answers whether the transaction has ended. */
  private advance(): boolean {
    const { stream, decoder } = this;
    while (this.end === undefined && !this.lookups && stream.next())
      decoder.decode(stream.bytes, stream.start, stream.end);
    return this.end !== undefined;
  }

  private async readRest(): Promise<void> {
    do {
      if (this.bytes > MAX_COMMIT_BYTES) throw new OutOfStep('A transaction is larger than a commit may be.');
      await (this.lookups ?? this.stream.more());
      this.lookups = undefined;
    } while (!this.advance());
  }

  private open(): Transaction {
    this.bytes += this.stream.end - this.stream.start;
    if (this.transaction) return this.transaction;
    throw new RingsideError('POSTGRES_FAILED', 'Postgres sent a change outside a transaction.');
  }
}
