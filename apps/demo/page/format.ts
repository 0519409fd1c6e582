// The data's times are local to each airport and stored as UTC, so the reader's own zone must not shift them.
function timeFormat(options: Intl.DateTimeFormatOptions): (time: number) => string {
  const format = new Intl.DateTimeFormat('en-US', { ...options, timeZone: 'UTC' });
  return (time) => format.format(time);
}

export const formatTime = timeFormat({ hour: '2-digit', minute: '2-digit', hourCycle: 'h23' });
export const formatDay = timeFormat({ month: 'short', day: 'numeric' });
export const formatDate = timeFormat({ weekday: 'short', month: 'short', day: 'numeric', year: 'numeric' });

export const formatMinutes = (minutes: number): string => `${Math.round(minutes)} min`;
