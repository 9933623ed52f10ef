import { ID_PLACES } from '../../src/admin/leaving/id-places.js';
import { Renaming } from '../../src/admin/leaving/renaming.js';

const PSEUDONYM = `forgotten-${'a'.repeat(24)}`;
const renamed = (account, table, row) =>
  new Renaming(account, undefined, () => PSEUDONYM).row(
    ID_PLACES.find((place) => place.table === table),
    row,
  );

test('an id is not found inside its own pseudonym, which would never end', () => {
  const terms = (id) => JSON.stringify({ rules: [['stop', `when: caller.account == "${id}"`]] });
  const once = renamed('forgotten', 'file_terms', { terms: terms('forgotten') });
  expect(once.terms).toBe(terms(PSEUDONYM));
  expect(renamed('forgotten', 'file_terms', once)).toEqual(once);
});

test("another account's refund keeps a client that has the forgotten id", () => {
  const refund = { account: 'shop', subject: 'ann', client: 'helper' };
  expect(renamed('helper', 'refunds', refund)).toEqual(refund);
});

test.each(['500', 'email', 'args'])('the id %s is renamed in a rule only as a string', (id) => {
  const rule = (caller) => `when: args.amount > 500 && caller.subject != "${caller}", mask: email`;
  const terms = (caller) => JSON.stringify({ rules: [['stop', rule(caller)]] });
  expect(renamed(id, 'file_terms', { terms: terms(id) }).terms).toBe(terms(PSEUDONYM));
});
