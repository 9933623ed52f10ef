import { Worker } from 'node:worker_threads';
// A thread's script has to be JavaScript, so this takes the built module.
import { holdsOnThread } from '../../dist/rules/thread.js';

const PAIRS = { source: 'args.l.exists(a, args.l.exists(b, a + b < 0))' };
const judge = (account, l) =>
  holdsOnThread(account, PAIRS, () => ({ caller: { account }, skill: {}, readings: [{ l }] }));

test("endless expressions get only short turns on others' thread, and a wait makes nothing true", async () => {
  const turns = [];
  const { postMessage } = Worker.prototype;
  const spy = jest.spyOn(Worker.prototype, 'postMessage').mockImplementation(function (question) {
    const [, facts, limitMs] = question;
    turns.push({ thread: this, account: JSON.parse(facts).caller.account, limitMs });
    postMessage.call(this, question);
  });
  const endless = Array(20_000).fill(1);
  // The last waits for a second, behind the first turns of four accounts.
  const abusers = ['a', 'b', 'c', 'd'].map((account) => judge(account, endless));
  const verdicts = [...abusers, judge('a', endless), judge('third', [1, 2])];
  expect(await Promise.all(verdicts)).toEqual([...Array(5).fill(true), false]);
  spy.mockRestore();

  const { thread } = turns.find(({ account }) => account === 'third');
  const shared = turns.filter((turn) => turn.thread === thread);
  expect(shared.map(({ account, limitMs }) => `${account} ${limitMs}`)).toEqual([
    'a 250',
    'b 250',
    'c 250',
    'd 250',
    'a 10',
    'third 250',
  ]);
});
