import type { ClientError, Live, LiveOptions, LiveSnapshot, SubscriptionState, Untyped } from './api.js';
import { AppendedRows, DEFAULT_HISTORY } from './appended-rows.js';
import type { Connection } from './connection.js';
import { KeyedRows } from './keyed-rows.js';
import type { Received } from './link.js';
import { checkCount, checkNames } from './options.js';
import { parseOrderBy, rowOrder, type Compare } from './ordering.js';
import type { ArrayChange, Subscribed, WireSortKey } from './protocol.js';
import type { RowSet } from './row-set.js';
import { SnapshotStore } from './snapshot-store.js';
import type { Request, Subscription } from './subscription.js';
import { rowReader, type RowReader } from './values.js';
import { wireWhere } from './where.js';

/** What a `subscribed` says of the rows. A new grant or a new server can change it. */
interface Shape {
  readonly signature: string;
  readonly keyed: boolean;
  readonly order: Compare<Untyped> | undefined;
  readonly readRow: RowReader;
}

/** Of columns and sort keys. A field that a later server has added says nothing of the rows. */
const SHAPING_FIELDS = ['name', 'type', 'nullable', 'column', 'descending', 'nullsFirst'];

class LiveRows implements Subscription {
  readonly store = new SnapshotStore();
  private shape!: Shape;
  private shown: RowSet | undefined;
  private shownSignature: string | undefined;
  /** A snapshot that is still arriving. */
  private loading: RowSet | undefined;
  /** It is always at the end of a commit, so that a resume sends again all that was staged. */
  private position: string | undefined;
  private stagedPosition: string | undefined;
  private missed = 0;
  /** A resume reports these again. */
  private missedSincePosition = 0;

  constructor(
    private readonly connection: Connection,
    private readonly topic: string,
    private readonly where: object | undefined,
    private readonly orderBy: readonly WireSortKey[],
    private readonly limit: number | undefined,
  ) {}

  request(): Request {
    const { topic, where, position, limit } = this;
    const ordered = this.orderBy.length === 0;
    // Any row that the server holds may be among the best.
    const history = limit === undefined ? DEFAULT_HISTORY : ordered ? limit : undefined;
    return { topic, where, position, history, ordered, format: 'arrays' };
  }

  receive(message: Received): void {
    switch (message.type) {
      case 'subscribed':
        return this.subscribed(message);
      case 'reset':
        return this.reset();
      case 'changes':
        this.stage(message.changes as readonly ArrayChange[]);
        this.stagedPosition = message.position ?? this.stagedPosition;
        if (!message.more && !this.loading) this.commit();
        return;
      case 'order':
        // They can differ under a grant whose predicate has changed its mind about a row.
        if (!((this.loading ?? this.shown) as KeyedRows).hasJust(message.keys)) return this.startAfresh();
        if (this.loading) this.loading.commit(message.keys);
        else this.commit(message.keys);
        return;
      case 'ready':
        this.shown = this.loading;
        this.shownSignature = this.shape.signature;
        this.loading = undefined;
        this.stagedPosition = message.position;
        return this.commit();
      case 'lagged':
        this.missedSincePosition += message.missed;
        return this.store.update({
          missed: Math.max(this.store.missed, this.missed + this.missedSincePosition),
        });
    }
  }

  interrupt(state: SubscriptionState, error?: ClientError): void {
    this.loading = undefined;
    this.shown?.discard();
    this.stagedPosition = this.position;
    this.missedSincePosition = 0;
    if (error) this.shown = undefined;
    this.store.update({ state, error }, error && (() => []));
  }

  private subscribed({ keyed, columns, order, resumed }: Subscribed): void {
    const keys = this.orderBy.length > 0 || order === 'server' ? this.orderBy : order;
    this.shape = {
      signature: JSON.stringify([keyed, columns, order], SHAPING_FIELDS),
      keyed,
      order: keys.length > 0 ? rowOrder(keys, columns) : undefined,
      readRow: rowReader(columns),
    };
    if (!resumed) return;
    if (this.shape.signature === this.shownSignature) this.store.update({ state: 'live' });
    else this.startAfresh();
  }

  private startAfresh(): void {
    this.position = this.stagedPosition = undefined;
    this.connection.restart(this);
  }

  private reset(): void {
    const { keyed, order, signature } = this.shape;
    const previous = signature === this.shownSignature ? (this.shown as KeyedRows) : undefined;
    this.loading = keyed ? new KeyedRows(order, this.limit, previous) : new AppendedRows(order, this.limit);
    this.position = this.stagedPosition = undefined;
    this.missed = this.store.missed;
    this.missedSincePosition = 0;
  }

  private stage(changes: readonly ArrayChange[]): void {
    const rows = (this.loading ?? this.shown)!;
    for (const change of changes)
      rows.stage(change[1], change[0] === 'd' ? null : this.shape.readRow(change));
  }

  private commit(order?: readonly string[]): void {
    const rows = this.shown!;
    rows.commit(order);
    this.position = this.stagedPosition;
    this.missed += this.missedSincePosition;
    this.missedSincePosition = 0;
    this.store.update({ state: 'live' }, () => rows.read());
  }
}

export function openLive(connection: Connection, topic: string, options: LiveOptions = {}): Live {
  checkNames('live()', options, ['where', 'orderBy', 'limit']);
  const { where, orderBy, limit } = options;
  checkCount('limit', limit);
  const rows = new LiveRows(connection, topic, wireWhere(where), parseOrderBy(orderBy), limit);
  connection.add(rows);
  const { store } = rows;
  const getSnapshot = (): LiveSnapshot => store.snapshot();
  return {
    get rows() {
      return getSnapshot().rows;
    },
    get state() {
      return getSnapshot().state;
    },
    get error() {
      return getSnapshot().error;
    },
    get missed() {
      return store.missed;
    },
    subscribe: (listener) => store.subscribe(listener),
    getSnapshot,
    close: () => connection.end(rows),
  };
}
