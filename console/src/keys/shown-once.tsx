import { Button, Checkbox, Group, SimpleGrid, Stack, Text } from '@mantine/core';
import { useInputState } from '@mantine/hooks';
import { Suspense, use } from 'react';
import { Copyable } from '../components/copyable';
import { curlToRead, curlToSend } from '../components/curl';
import { Dialog } from '../components/dialog';
import { Facts } from '../components/layout';
import { Notice } from '../components/notice';
import { Name, Time } from '../components/text';
import { forgetKey, useUnsavedKey, type UnsavedKey } from './new-keys';

function Terms({ made }: Pick<UnsavedKey, 'made'>) {
  const { account, subject, plan, role, skills, until } = made;
  const holder = {
    Account: <Name whole>{account}</Name>,
    Subject: <Name whole>{subject}</Name>,
    Expires: until ? <Time at={until} style="minute" /> : 'Never',
  };
  const ofCaller = {
    Plan: `${plan ?? 'The default'}, unless the account is assigned one`,
    Skills: skills ? `Only ${skills.join(', ')}` : 'Every skill of its plan',
  };
  const old = 'replaces' in made && {
    'The old key ends': <Time at={made.replaces.until} style="minute" />,
  };
  return (
    <SimpleGrid cols={2}>
      <Facts facts={holder} />
      <Facts facts={{ ...(role ? { Role: role } : ofCaller), ...old }} />
    </SimpleGrid>
  );
}

function TryIt({ made, publicUrl, call: found }: UnsavedKey) {
  const call = use(found);
  return (
    <Stack gap={4}>
      <Text size="sm">{call ? 'To make a first call:' : 'To see its plan and limits:'}</Text>
      <Copyable>
        {call
          ? curlToSend(publicUrl, made.key, call, `first-${made.id}`)
          : curlToRead(`${publicUrl}/api/v1/usage`, made.key)}
      </Copyable>
    </Stack>
  );
}

/** Closing it takes a tick and then a button, so that no stray key press or click loses the key. */
function KeyDialog({ unsaved }: { unsaved: UnsavedKey }) {
  const { made } = unsaved;
  const [isStored, setIsStored] = useInputState(false);
  return (
    <Dialog title="Copy the new key" isWide>
      <Stack gap="sm">
        <Notice tone="warning" title="It is shown only this once">
          The gateway keeps only its hash. If it is lost, rotate {made.id}.
        </Notice>
        <Copyable noun="key">{made.key}</Copyable>
        {made.warnings?.map((warning) => (
          <Notice key={warning} tone="bad">
            The key is made, but {warning}
          </Notice>
        ))}
        <Terms made={made} />
        <Suspense>{made.role === null && <TryIt {...unsaved} />}</Suspense>
        <Group justify="space-between">
          <Checkbox label="I have stored the key" checked={isStored} onChange={setIsStored} />
          <Button disabled={!isStored} onClick={() => forgetKey(unsaved)}>
            Done
          </Button>
        </Group>
      </Stack>
    </Dialog>
  );
}

export function ShownOnce() {
  const unsaved = useUnsavedKey();
  return unsaved && <KeyDialog key={unsaved.made.id} unsaved={unsaved} />;
}
