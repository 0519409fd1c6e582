import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { defineSource, RingsideMetricsExporter, RingsideModule } from 'nestjs-ringside';
import { boot, expect } from '../rig.js';

const ticks = defineSource('ticks', { columns: { id: 'int' } });
const { app } = await boot({
  imports: [RingsideModule.forRoot({ sources: [ticks] })],
  providers: [RingsideMetricsExporter],
});

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}
const reader = new Reader();
const metrics = new MeterProvider({ readers: [reader] });
const exporter = app.get(RingsideMetricsExporter);
const [, text] = example('exporter.register');
expect(text).toContain('ringside_topic_changes_total{topic="ticks"}');
const [scope] = (await reader.collect()).resourceMetrics.scopeMetrics;
expect(scope.metrics.map(({ descriptor }) => descriptor.name)).toContain('ringside.topic.changes');
