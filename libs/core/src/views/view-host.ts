import { Dataflow, View } from '../../../views/src/index.js';
import type { StationSetup } from './protocol.js';
import { Stepper, type StationOutlet } from './stepper.js';

/** The views whose state one thread holds. They outlive the stations that step them. */
export class ViewHost {
  private readonly views = new Map<number, View>();

  open({ views: listed, sources, now }: StationSetup, outlet: StationOutlet): Stepper {
    const views = listed.map(({ id, spec, saved }) => {
      if (spec) this.views.set(id, new View(spec, saved));
      return this.views.get(id) as View;
    });
    const fresh = views.filter((_, n) => listed[n].spec && listed[n].saved === undefined);
    return new Stepper(new Dataflow(views, sources, now), views, fresh, now, outlet);
  }

  /** Gives up these views, and gives their state. */
  save(ids: readonly number[]): unknown[] {
    const saved = ids.map((id) => this.views.get(id)?.save());
    this.forget(ids);
    return saved;
  }

  forget(ids: readonly number[]): void {
    for (const id of ids) this.views.delete(id);
  }
}
