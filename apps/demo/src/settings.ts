// The page imports this file too, so it imports nothing.

/** Seconds of flying that one second may replay. 0 pauses. */
export const SPEEDS: readonly number[] = [0, 1800, 7200, 21_600, 86_400];
export const FIRST_SPEED = 7200;

/** How far back the board looks. The sample has about nine flights an hour, so less would leave the map bare. */
export const RECENT_HOURS = 72;
