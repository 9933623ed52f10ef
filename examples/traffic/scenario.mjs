// Who calls, how often, and what they ask. The accounts and requests are model-written.

/** @typedef {keyof typeof import('./protocols.mjs').PROTOCOLS} ProtocolName */

/**
 * An account with `members` is shared by them, and they take turns.
 * @type {{ account: string, plan: string, protocol: ProtocolName, perMinute: number, members?: string[] }[]}
 */
export const CALLERS = [
  { account: 'diocesan-portal', plan: 'enterprise', protocol: 'A2A 1.0', perMinute: 150 },
  { account: 'publishing-house', plan: 'enterprise', protocol: 'MCP', perMinute: 90 },
  { account: 'parish-office', plan: 'organization', protocol: 'A2A 0.3', perMinute: 12 },
  {
    account: 'school-library',
    plan: 'organization',
    protocol: 'MCP',
    perMinute: 24,
    members: ['front-desk', 'reading-room', 'kiosk'],
  },
  { account: 'newsletter-bot', plan: 'pro', protocol: 'A2A 0.3', perMinute: 60 },
  { account: 'trial-app', plan: 'free', protocol: 'A2A 1.0', perMinute: 6 },
];

const chat = { skillId: 'catholic_qa', tool: 'chat' };
const search = { skillId: 'document_search', tool: 'search' };
const fetchOne = { skillId: 'document_fetch', tool: 'fetch' };
const readings = { skillId: 'liturgical_readings', tool: 'get_mass_readings' };
const saints = { skillId: 'saints_of_the_day', tool: 'get_martyrology' };
const feasts = { skillId: 'movable_feasts', tool: 'movable_feasts' };
const day = { skillId: 'calendar_getDay', tool: 'calendar_getDay' };
const find = { skillId: 'calendar_findCelebrations', tool: 'calendar_findCelebrations' };

/**
 * Each caller goes round this list from its own starting place. Some input is bad on purpose, and
 * `rejection` is what its skill then says.
 */
export const REQUESTS = [
  { ...day, data: { date: '2027-12-25' } },
  { ...search, text: 'date of Easter' },
  { ...fetchOne, text: 'easter.md' },
  { ...saints, text: '04/10/2027', rejection: 'ambiguous' },
  { ...chat, text: 'When does Lent begin?' },
  { ...readings, text: 'today' },
  { ...saints, text: 'today' },
  { ...search, text: 'rose vestments' },
  { ...fetchOne, text: 'colours.md' },
  { ...feasts, text: '2027-2031' },
  { ...readings, text: '2027-03-28' },
  { ...saints, text: '2027-10-04' },
  { ...find, data: { name: 'Francis' } },
  { ...search, text: 'fasting and abstinence' },
  { ...fetchOne, text: 'minutes.md', rejection: 'No document has that id' },
  { ...readings, text: 'tomorrow' },
  { ...chat, text: 'What colour is worn at Pentecost?' },
  { ...search, text: 'Sunday cycle' },
  { ...fetchOne, text: 'lectionary.md' },
  { ...saints, text: 'tomorrow' },
  { ...search, text: 'Holy Thursday' },
  { ...day, data: { date: '2027-11-01' } },
  { ...readings, text: '2027-11-28' },
];
