import { NativeSelect, Text, TextInput } from '@mantine/core';
import { useInputState } from '@mantine/hooks';
import { useState } from 'react';
import { api } from '../api/client';
import { WriteDialog, type DialogProps } from '../components/dialog';
import { ChoicesInput } from '../components/fields';
import { Until } from '../components/text';
import { EndInput } from '../components/time-input';
import type { KeyView } from '../contract';
import { useSession } from '../session/session';
import { showOnce } from './new-keys';

interface KeyDialogProps extends DialogProps {
  apiKey: KeyView;
}

export const labelOf = ({ id, name }: KeyView): string => (name === null ? id : `${name} (${id})`);

export function CreateDialog({ account, onClose }: DialogProps & { account: string }) {
  const { gateway } = useSession();
  const [name, setName] = useInputState('');
  const [subject, setSubject] = useInputState('');
  const [plan, setPlan] = useInputState('');
  const [skills, setSkills] = useState<string[]>([]);
  const [until, setUntil] = useState('');

  async function create(reason: string | undefined) {
    const body = {
      account,
      name: name.trim() || undefined,
      subject: subject.trim() || undefined,
      plan: plan || undefined,
      skills: skills.length > 0 ? skills : undefined,
      until: until || undefined,
      reason,
    };
    const made = await showOnce(api.call('createKey', { body }), gateway);
    return `Made ${made.id}.`;
  }

  const noPlan = gateway.defaultPlan === null ? 'None' : `The default, ${gateway.defaultPlan}`;
  return (
    <WriteDialog
      title="New API key"
      action="Make the key"
      about={account}
      write={create}
      onClose={onClose}
    >
      <div className="fields">
        <TextInput
          data-autofocus
          label="Name"
          description="What the key is for."
          dir="auto"
          maxLength={128}
          value={name}
          onChange={setName}
        />
        <NativeSelect
          label="Plan"
          description="A plan that is assigned to the account comes first."
          data={[{ value: '', label: noPlan }, ...gateway.plans]}
          value={plan}
          onChange={setPlan}
        />
        <ChoicesInput
          label="Skills"
          description="Pick skills, or type a pattern such as gh_issues_*."
          noun="skill"
          whenEmpty="Every skill of its plan"
          choices={gateway.skills.map(({ id }) => id)}
          value={skills}
          onChange={setSkills}
        />
        <TextInput
          label="Subject"
          description="Keys with the same subject see each other's tasks."
          placeholder="The account"
          dir="auto"
          value={subject}
          onChange={setSubject}
        />
        <EndInput value={until} onChange={setUntil} />
      </div>
    </WriteDialog>
  );
}

const OVERLAPS = [
  { value: '0s', label: 'At once' },
  { value: '1h', label: 'In 1 hour' },
  { value: '24h', label: 'In 24 hours' },
  { value: '7d', label: 'In 7 days' },
  { value: '30d', label: 'In 30 days' },
];

export function RotateDialog({ apiKey, onClose }: KeyDialogProps) {
  const { gateway } = useSession();
  const [overlap, setOverlap] = useInputState('24h');

  async function rotate(reason: string | undefined) {
    const { id } = apiKey;
    const request = { params: { id }, body: { overlap, reason } };
    const made = await showOnce(api.call('rotateKey', request), gateway);
    return `Replaced ${id} with ${made.id}.`;
  }

  return (
    <WriteDialog
      title="Rotate this key?"
      action="Rotate"
      isDestructive={overlap === '0s'}
      about={labelOf(apiKey)}
      write={rotate}
      onClose={onClose}
    >
      <Text size="sm">
        The new key has the same subject, plan and skills, and works <Until at={apiKey.until} />.{' '}
        {overlap === '0s'
          ? 'Calls with the old key fail from now on, until its holder has the new one.'
          : 'Both work until the old one ends, so no call need fail.'}
      </Text>
      <NativeSelect
        label="The old key ends"
        data={OVERLAPS}
        value={overlap}
        onChange={setOverlap}
      />
    </WriteDialog>
  );
}
