import type {
  sendUnaryData,
  ServerErrorResponse,
  ServerReadableStream,
  ServerUnaryCall,
} from '@grpc/grpc-js';
import type { ConnectorContext } from '../../../core/src/public.js';
import { RingsideError, type Schema, toError, writeRuns, type ErrorCode } from '../../../data/src/index.js';
import { schemaOf } from '../source-schema.js';
import { changesOf, type WriteRequest } from './messages.js';
import type { Grpc } from './protocol.js';

interface Written {
  commits: number;
  changes: number;
}

interface Target {
  readonly schema: Schema;
  /** Resolves when the last write in its line may go to the source. */
  turn: Promise<unknown>;
  /** The last writes in its line, as many as may be at the source together. */
  readonly latest: Promise<unknown>[];
}

type Unary = ServerUnaryCall<WriteRequest, Written>;
type Stream = ServerReadableStream<WriteRequest, Written>;

const STATUSES: Partial<Record<ErrorCode, keyof Grpc['status']>> = {
  INVALID_ROW: 'INVALID_ARGUMENT',
  UNKNOWN_TOPIC: 'NOT_FOUND',
  LIMIT_EXCEEDED: 'OUT_OF_RANGE',
  SOURCE_FULL: 'RESOURCE_EXHAUSTED',
  STATE_FULL: 'FAILED_PRECONDITION',
  STOPPED: 'UNAVAILABLE',
  CLOSED: 'UNAVAILABLE',
  CLUSTER_UNAVAILABLE: 'UNAVAILABLE',
  SUPERSEDED: 'UNAVAILABLE',
};
/** A status travels in a header, and peers bound those. */
const MAX_DETAILS = 600;
/** In a cluster a write takes a round trip to Redis, which so many share. */
const CLUSTER_WRITES = 16;

const stopped = (): Error => new RingsideError('STOPPED', 'The source is stopping. Nothing was written.');

/** The calls of `ringside.v1.Ingest`, for one run of its connector. */
export class IngestService {
  private readonly targets = new Map<string, Target>();
  private readonly calls = new Set<Promise<void>>();
  private readonly streams = new Set<Stream>();

  constructor(
    private readonly grpc: Grpc,
    private readonly context: ConnectorContext,
    private readonly maxCalls: number,
  ) {
    const turn = Promise.resolve();
    for (const definition of context.definitions) {
      const latest = new Array<Promise<unknown>>(context.cluster ? CLUSTER_WRITES : 1).fill(turn);
      this.targets.set(definition.name, { schema: schemaOf(definition), turn, latest });
    }
  }

  readonly handlers = {
    Write: (call: Unary, answer: sendUnaryData<Written>): void => this.accept(call, [call.request], answer),
    WriteStream: (call: Stream, answer: sendUnaryData<Written>): void => {
      this.streams.add(call);
      this.accept(call, call, (...result) => {
        this.streams.delete(call);
        answer(...result);
      });
    },
  };

  /** Resolves when every call has been answered. Only a write that is already at its source is still made. */
  async finish(): Promise<void> {
    for (const stream of this.streams) stream.destroy();
    await Promise.all(this.calls);
  }

  private accept(
    call: Unary | Stream,
    requests: Iterable<WriteRequest> | AsyncIterable<WriteRequest>,
    answer: sendUnaryData<Written>,
  ): void {
    const written = { commits: 0, changes: 0 };
    const serve = async (): Promise<void> => {
      if (this.context.signal.aborted) throw stopped();
      if (this.calls.size >= this.maxCalls)
        throw new RingsideError(
          'SOURCE_FULL',
          `${this.maxCalls} calls are open already. Nothing was written.`,
        );
      // Awaiting each write is the flow control: an unread stream fills its HTTP/2 window, and the sender waits.
      for await (const request of requests) {
        await this.write(call, request);
        written.commits++;
        written.changes += request.changes.length;
      }
    };
    const served: Promise<void> = serve()
      .then(
        () => answer(null, written),
        (thrown) => answer(this.statusOf(toError(thrown), written, call.cancelled)),
      )
      .finally(() => this.calls.delete(served));
    this.calls.add(served);
  }

  /** A write at the source cannot be taken back. So few wait there, and the others where they can be dropped. */
  private write(call: Unary | Stream, request: WriteRequest): Promise<void> {
    const { source = '' } = request;
    const target = this.targets.get(source);
    if (!target)
      throw new RingsideError(
        'UNKNOWN_TOPIC',
        `There is no source "${source.slice(0, 200)}" here. Nothing was written.`,
      );
    const { schema, latest } = target;
    const earlier = latest.shift();
    target.turn = target.turn.then(() => earlier);
    const made = target.turn.then(() => {
      if (call.cancelled || this.context.signal.aborted) throw stopped();
      return this.context.transaction((transaction) =>
        writeRuns(schema, changesOf(schema, request), (op, rows) => transaction[op](source, rows as never[])),
      );
    });
    latest.push(made.catch(() => undefined));
    return made;
  }

  private statusOf(
    thrown: Error,
    { commits, changes }: Written,
    cancelled: boolean,
  ): Partial<ServerErrorResponse> {
    const wasCut = !(thrown instanceof RingsideError) && (cancelled || this.context.signal.aborted);
    const error = wasCut ? stopped() : thrown;
    const known = error instanceof RingsideError ? error : undefined;
    const status = known && STATUSES[known.code];
    if (!status) this.context.warn(`a call failed: ${error.message}`);
    const metadata = new this.grpc.Metadata();
    metadata.set('ringside-commits', String(commits));
    metadata.set('ringside-changes', String(changes));
    if (known) metadata.set('ringside-code', known.code);
    const { row, column } = known?.details ?? {};
    if (row !== undefined) metadata.set('ringside-row', String(row));
    if (column !== undefined) metadata.set('ringside-column-bin', Buffer.from(String(column).slice(0, 200)));
    const reason = status ? error.message.slice(0, MAX_DETAILS) : 'The call failed.';
    const details =
      commits === 0
        ? reason
        : `${reason.replace(' Nothing was written.', '')} The first ${commits} messages were written, and no others.`;
    // Half of a surrogate pair, which a cut may leave, cannot be encoded in a status.
    return {
      code: this.grpc.status[status ?? 'INTERNAL'],
      details: Buffer.from(details).toString(),
      metadata,
    };
  }
}
