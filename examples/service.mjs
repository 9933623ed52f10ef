// The example skills, as one HTTP service. It knows nothing of tokens or quotas.
import { once } from 'node:events';
import { loadLectionary } from './calendar/lectionary.mjs';
import { Library } from './library/library.mjs';
import { loadDocuments } from './library/load-documents.mjs';
import { createSkillServer } from './service/server.mjs';
import { loadSettings } from './service/settings.mjs';
import { messageOf, runCommand, SetupError } from './setup-error.mjs';
import { catholicQa } from './skills/catholic-qa.mjs';
import { documentFetch } from './skills/document-fetch.mjs';
import { documentSearch } from './skills/document-search.mjs';
import { liturgicalReadings } from './skills/liturgical-readings.mjs';
import { movableFeasts } from './skills/movable-feasts.mjs';
import { saintsOfTheDay } from './skills/saints-of-the-day.mjs';

await runCommand(async () => {
  const { host, port, documentsFolder, lectionaryFile, model } = loadSettings();
  const library = new Library(loadDocuments(documentsFolder));
  const lectionary = lectionaryFile ? loadLectionary(lectionaryFile) : undefined;

  const server = createSkillServer({
    '/qa': catholicQa(library, model),
    '/search': documentSearch(library),
    '/fetch': documentFetch(library),
    '/readings': liturgicalReadings(lectionary),
    '/saints': saintsOfTheDay,
    '/feasts': movableFeasts,
  });
  await once(server.listen(port, host), 'listening').catch((error) => {
    const fix = 'Set EXAMPLES_HOST or EXAMPLES_PORT.';
    throw new SetupError(`The example skills cannot listen (${messageOf(error)}). ${fix}`);
  });

  // A container's first process has no default action for signals.
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => server.close());

  const bound = /** @type {import('node:net').AddressInfo} */ (server.address());
  const address = bound.family === 'IPv6' ? `[${bound.address}]` : bound.address;
  const url = `http://${address}:${bound.port}`;
  console.log(`The example skills are listening on ${url}`);
  process.send?.(url);
});
