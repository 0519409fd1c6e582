import { Dataflow, View } from '../../../views/src/index.js';
import type { StationSetup } from './protocol.js';
import { fromBytes, toBytes } from './saved-state.js';
import { Stepper, type StationOutlet } from './stepper.js';

/** The views whose state one thread holds. They outlive the stations that step them. */
export class ViewHost {
  private readonly views = new Map<number, View>();

  open({ views: listed, sources, now }: StationSetup, outlet: StationOutlet): Stepper {
    const views = listed.map(({ id, spec, saved }) => {
      if (spec) this.views.set(id, new View(spec, saved && fromBytes(saved)));
      return this.views.get(id) as View;
    });
    const fresh = views.filter((_, n) => listed[n].spec && listed[n].saved === undefined);
    return new Stepper(new Dataflow(views, sources, now), views, fresh, now, outlet);
  }

  /** It gives nothing if one of them is not here, as when this thread has taken the place of one that died. */
  save(ids: readonly number[]): Uint8Array[] {
    const views = ids.flatMap((id) => this.views.get(id) ?? []);
    return views.length < ids.length ? [] : views.map((view) => toBytes(view.save()));
  }

  forget(ids: readonly number[]): void {
    for (const id of ids) this.views.delete(id);
  }
}
