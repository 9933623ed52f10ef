import { readDate } from '../calendar/dates.mjs';
import { findReadings } from '../calendar/lectionary.mjs';
import { celebrationsOn, cyclesOf, summarize } from '../calendar/roman-calendar.mjs';
import { dataPart, textPart } from '../service/skill.mjs';

/**
 * @param {import('../calendar/lectionary.mjs').Lectionary | undefined} lectionary
 * @returns {import('../service/skill.mjs').Skill}
 */
export function liturgicalReadings(lectionary) {
  const whyNone = lectionary
    ? 'No readings: the lectionary file has no entry for this day.'
    : 'No readings: this service has no lectionary file.';

  return async (parts) => {
    const date = readDate(parts);
    const [main, ...others] = await celebrationsOn(date);
    const { seasonNames: seasons, colorNames: colours } = main;
    const cycles = cyclesOf(main);
    const { entry = null, readings = null } = (lectionary && findReadings(lectionary, main)) ?? {};

    const lines = [
      `${date}: ${main.name} (${main.rankName})`,
      ...others.map(({ name, rankName }) => `Also: ${name} (${rankName})`),
      `Season: ${seasons.join(', ')}`,
      `Colour: ${colours.join(' or ') || 'none'}`,
      `Lectionary: Sunday cycle ${cycles.sunday}, weekday cycle ${cycles.weekday}`,
      ...(readings ? Object.entries(readings).map((reading) => reading.join(': ')) : [whyNone]),
    ];
    return [
      textPart(lines.join('\n')),
      dataPart({
        date,
        celebration: summarize(main),
        otherCelebrations: others.map(summarize),
        seasons,
        colours,
        cycles,
        readings,
        lectionaryEntry: entry,
      }),
    ];
  };
}
