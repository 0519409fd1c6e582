// Loaded before the soak. The app's writes to one source then carry a value that the model does not have.
import { Writers } from '../../dist/soak/soak/writers.js';

const { step } = Writers.prototype;
Writers.prototype.step = function () {
  const table = this.ringside.source('accounts');
  const { push } = Object.getPrototypeOf(table);
  table.push = (rows) => push.call(table, rows.with(-1, { ...rows.at(-1), note: 'spoilt' }));
  return step.call(this);
};
