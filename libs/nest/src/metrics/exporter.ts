import { Inject, Injectable, type OnApplicationShutdown } from '@nestjs/common';
import type { Engine } from '../../../core/src/index.js';
import { ENGINE } from '../tokens.js';
import { INSTRUMENTS } from './instruments.js';
import { prometheusText } from './prometheus.js';
import { sampleOf } from './sample.js';

type Collect<Observable> = (result: {
  observe(instrument: Observable, value: number, attributes?: Record<string, string>): void;
}) => void;

/** What we use of OpenTelemetry's `Meter`, so that neither our code nor our types need its package. */
interface Meter<Observable> {
  createObservableCounter(name: string, options: { description: string; unit?: string }): Observable;
  createObservableGauge(name: string, options: { description: string; unit?: string }): Observable;
  addBatchObservableCallback(callback: Collect<Observable>, observables: Observable[]): void;
  removeBatchObservableCallback(callback: Collect<Observable>, observables: Observable[]): void;
}

/** Metrics for Prometheus and OpenTelemetry. They are read when they are collected, and cost nothing in between. List it in `providers`. */
@Injectable()
export class RingsideMetricsExporter implements OnApplicationShutdown {
  readonly #engine: Engine;
  readonly #registrations = new Set<() => void>();

  /** @internal */
  constructor(@Inject(ENGINE) engine: Engine) {
    this.#engine = engine;
  }

  /** Serve it as `text/plain; version=0.0.4`. */
  prometheus(): string {
    return prometheusText(sampleOf(this.#engine));
  }

  /** Reports to an OpenTelemetry `Meter` until the app has closed, or the function that it gives is called. */
  register<Observable>(meter: Meter<Observable>): () => void {
    const observables = INSTRUMENTS.map(({ name, kind, description, unit }) =>
      meter[kind === 'counter' ? 'createObservableCounter' : 'createObservableGauge'](name, {
        description,
        unit,
      }),
    );
    const collect: Collect<Observable> = (result) => {
      const sample = sampleOf(this.#engine);
      for (const [n, { read }] of INSTRUMENTS.entries())
        for (const [value, labels] of read(sample)) result.observe(observables[n], value, labels);
    };
    const unregister = (): void => {
      if (this.#registrations.delete(unregister)) meter.removeBatchObservableCallback(collect, observables);
    };
    meter.addBatchObservableCallback(collect, observables);
    this.#registrations.add(unregister);
    return unregister;
  }

  onApplicationShutdown(): void {
    for (const unregister of this.#registrations) unregister();
  }
}
