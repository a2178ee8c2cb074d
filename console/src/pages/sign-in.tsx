import { required } from "../logic/values.ts";
import { signIn } from "../state/access.ts";
import { Form, FormFault, Submit, TextField } from "../ui/form.tsx";
import { Logo } from "../ui/icon.tsx";
import { useTitle } from "../ui/layout.tsx";
import { Notice } from "../ui/states.tsx";
import { ThemeSwitch } from "../ui/theme.tsx";

export function SignIn({ notice }: { notice?: string }) {
  useTitle("Sign in");
  const submit = (values: FormData) =>
    signIn(required(values, "key", "Enter a key"), values.has("remember"));
  return (
    <main class="sign-in">
      <Logo size={48} />
      <h1>Sign in to Glac</h1>
      <Form class="card stack" label="Sign in" onSubmit={submit}>
        {notice && <Notice kind="error">{notice}</Notice>}
        <TextField name="key" label="API key" secret autofocus autocomplete="current-password" />
        <label class="check">
          <input type="checkbox" name="remember" />
          Stay signed in on this device
        </label>
        <FormFault />
        <Submit>Sign in</Submit>
      </Form>
      <p>
        A new server writes its first key to <code>admin.key</code> in its data folder, and{" "}
        <code>glac keys create</code> makes more.
      </p>
      <ThemeSwitch />
    </main>
  );
}
