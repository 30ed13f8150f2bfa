// Sums over the saved intervals. It knows nothing of the page.

import { DAY_S, HOUR_S } from "./chart.js";

const MOMENTS = 5;
const EPISODE_S = HOUR_S;

const sum = (items, amount) => items.reduce((total, each) => total + amount(each), 0);
export const since = (intervals, fromS) => intervals.filter((each) => each.end_s > fromS);

/** In kWh. Generation, and so the home's own use, is known only where the inverter reported it throughout. */
export function energies(intervals) {
  const kwh = (watts) => sum(intervals, (each) => watts(each) * (each.end_s - each.start_s) / HOUR_S / 1000);
  const solar = intervals.every((each) => each.solar_w !== null) ? kwh((each) => each.solar_w) : null;
  return {
    solar,
    used: kwh((each) => solar === null ? Math.max(each.load_w, 0) : each.load_w + each.solar_w),
    spare: kwh((each) => Math.max(-each.load_w, 0)),
    imported: kwh((each) => Math.max(each.grid_w, 0)),
    exported: kwh((each) => Math.max(-each.grid_w, 0)),
  };
}

/** Time for which nothing was saved counts as unprotected. */
export function protectedShare(intervals, fromS, toS) {
  const within = since(intervals, fromS);
  const watchedFromS = within.length ? within[0].end_s - within[0].observed_s : fromS;
  return sum(within, (each) => each.protected * each.observed_s) / (toS - Math.min(fromS, watchedFromS));
}

/** The seven days up to `nowS` on the clock, as {noonS, bits}. One interval's bits may be negative, but a day's are not. */
export function bitsByDay(intervals, nowS, clock) {
  const dayOf = (timeS) => Math.floor(clock.localS(timeS) / DAY_S);
  return Array.from({ length: 7 }, (_, index) => {
    const day = dayOf(nowS) - 6 + index;
    const counted = intervals.filter((each) => each.bits !== null && dayOf(each.start_s) === day);
    return { noonS: clock.unixS((day + 0.5) * DAY_S), bits: counted.length ? Math.max(sum(counted, (each) => each.bits), 0) : null };
  });
}

/** The worst intervals, each with its share of the leak. That of the hour on either side is counted with it. */
export function worstMoments(intervals) {
  let left = intervals.filter((each) => each.bits > 0).sort((a, b) => b.bits - a.bits);
  const [all, moments] = [sum(left, (each) => each.bits), []];
  while (left.length && moments.length < MOMENTS) {
    const [worst] = left;
    const isNear = (each) => Math.abs(each.start_s - worst.start_s) <= EPISODE_S;
    moments.push({ ...worst, share: sum(left.filter(isNear), (each) => each.bits) / all });
    left = left.filter((each) => !isNear(each));
  }
  return moments.sort((a, b) => b.share - a.share);
}
