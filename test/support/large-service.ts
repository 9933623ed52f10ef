import { writeFileSync } from 'node:fs';
import { join } from 'node:path';

export const OPERATIONS = 1200;

function operation(number) {
  const parameters = [{ name: 'year', in: 'query', schema: { type: 'integer', minimum: number } }];
  const description = `Reads report number ${number}.`;
  return {
    operationId: `report${number}`,
    description,
    parameters,
    responses: { 200: { description } },
  };
}

/**
 * Configures a gateway with `config` and the imported service `archive`, on a mock skill at `url`.
 * Its skills are archive_report0 and on. The last is in the pool `rare`, and number 500 fails.
 */
export async function importLargeService(gateway, url, config) {
  const paths = Array.from({ length: OPERATIONS }, (_, number) => {
    const path = number === 500 ? '/status/500' : `/status/200/${number}`;
    return [path, { get: operation(number) }];
  });
  const info = { title: 'Archive', version: '1' };
  const document = { openapi: '3.1.0', info, paths: Object.fromEntries(paths) };
  writeFileSync(join(gateway.folder, 'archive.json'), JSON.stringify(document));
  const skills = { [`report${OPERATIONS - 1}`]: { pool: 'rare' } };
  const archive = { openapi: 'archive.json', url, include: ['*'], public: true, skills };
  gateway.configure({ ...config, services: { archive } });
  const { code, stderr } = await gateway.cli(['sync']);
  if (code !== 0) throw new Error(stderr);
}
