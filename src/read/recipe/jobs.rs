//! Makes a job of each trainer's command, and of each recipe that no command names.

use std::rc::Rc;

use super::Recipe;
use super::keys::{Key, Keys};
use super::recognise::{INSTEAD, table_of, table_of_keys};
use super::table::Table;
use crate::basis::{Aspects, Gap, Want};
use crate::error::Result;
use crate::input::Launcher;
use crate::input::shell::Word;
use crate::python::Value;
use crate::read::job::{Job, Workspace};
use crate::read::jobs::Survey;
use crate::read::launch::{Flag, Launch};
use crate::run::recipe::{Form, Written};
use crate::run::torch::arguments::{self, Arguments};
use crate::source::Span;
use crate::versions::Library;
use crate::{hub, limits, words};

const ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];

/// The jobs of the recipes, and those of `scripts` that are runs of their own.
pub(in crate::read) fn split<'a>(
    workspace: &'a Workspace<'a>,
    scripts: Vec<Job<'a>>,
    survey: &mut dyn FnMut(&Job) -> Result<Survey>,
) -> Result<Vec<Job<'a>>> {
    let mut recipes: Vec<_> =
        workspace.documents.data.iter().filter(|data| table_of(data).is_some()).cloned().collect();
    let mut launches: Vec<_> =
        workspace.launches.iter().map(|(launch, _)| launch).filter(|it| !it.in_comment).collect();
    launches.retain(|launch| launch.launcher == Launcher::Trainer || table_for(launch, &recipes, workspace).is_some());
    if recipes.is_empty() && launches.is_empty() {
        return Ok(scripts);
    }
    let (mut jobs, mut others, mut files, mut heaps) = (Vec::new(), Vec::new(), recipes.clone(), Vec::new());
    for mut job in scripts {
        let shown = if job.scripts.is_empty() { Survey::default() } else { survey(&job)? };
        let own: Vec<_> = job.data.extract_if(.., |data| table_of(data).is_some()).collect();
        let is_started = |launch: &Launch| launches.iter().any(|other| other.span == launch.span);
        if !shown.has_model && !shown.has_plan {
            // A notebook may write its recipe from a dict.
            recipes.extend(shown.mappings.into_iter().filter(|data| table_of(data).is_some()));
            heaps.push(shown.heap);
            job.launches.retain(|launch| !is_started(launch));
            others.extend((job.launches.iter().any(Launch::has_plan) && own.is_empty()).then_some(job));
            continue;
        }
        launches.retain(|launch| job.launches.iter().all(|own| own.span != launch.span));
        // The keys of TRL's recipes are those that people give to scripts of their own.
        let is_named = |data: &Value| {
            launches.iter().any(|launch| file_for(launch, &files, workspace).is_some_and(|it| it.span == data.span))
        };
        let mine = own
            .iter()
            .filter(|data| !is_named(data))
            .find_map(|data| Some((data, table_of(data).filter(|it| it.library == Library::Trl)?)));
        if let Some((file, table)) = mine {
            files.retain(|other| other.span != file.span);
            if shown.parses_arguments {
                let launch = job.launch().cloned();
                fill(&mut job, table, Some(file), launch.as_ref());
            } else {
                let gap = Gap::new(Aspects::STEP, "how the script uses this file").at(file.span.start());
                job.gaps.push(gap.help("give its values with the options, or write them into the script"));
            }
        }
        others.push(job);
    }
    for launch in launches {
        let mut job = Job::new(workspace, Vec::new());
        let file = file_for(launch, &recipes, workspace);
        files.retain(|other| file.is_none_or(|file| file.span != other.span));
        match table_for(launch, &recipes, workspace) {
            Some(table) => fill(&mut job, table, file, Some(launch)),
            None => {
                let command = words::join(launch.words.iter().take(2).map(|word| &word.value), " ");
                let message = format!("{} starts a trainer whose settings are not read", words::code(command));
                job.gaps.push(Gap::needed(Aspects::ALL, message, INSTEAD).at(launch.span));
                job.files.push(launch.span.file);
            }
        }
        jobs.push(job);
    }
    for (file, table) in files.iter().filter_map(|file| Some((file, table_of(file)?))) {
        jobs.push(Job::new(workspace, Vec::new()));
        jobs.last_mut().into_iter().for_each(|job| fill(job, table, Some(file), None));
    }
    jobs.iter_mut().for_each(|job| job.heaps.clone_from(&heaps));
    share_files(&mut jobs, &others);
    // A server that is started beside a training run has a model that this run is yet to write.
    let (served, mut jobs): (Vec<_>, Vec<_>) =
        jobs.into_iter().partition(|job| job.recipe.as_ref().is_some_and(|it| it.library() == Library::Vllm));
    jobs.extend(others);
    let is_alone = jobs.is_empty();
    for mut job in served {
        let Some(recipe) = job.recipe.as_mut().and_then(Rc::get_mut) else { continue };
        recipe.missing.iter_mut().filter(|_| !is_alone).for_each(|(_, gap)| *gap = None);
        let is_known =
            recipe.fields.get("model_name_or_path").and_then(Value::as_str).is_some_and(crate::model::torch::knows);
        jobs.extend((is_alone || is_known).then_some(job));
    }
    limits::RUNS.check(jobs.len() as u64, "the number of recipes")?;
    Ok(jobs)
}

/// The words after a trainer's command or a script, and before any flag.
fn positional(launch: &Launch) -> impl Iterator<Item = &Word> {
    let skipped = if launch.launcher == Launcher::Trainer { 2 } else { 1 };
    launch.words.iter().skip(skipped).take_while(|word| !word.value.starts_with('-'))
}

/// The recipe that a line names.
fn path_in(launch: &Launch) -> Option<Value> {
    let is_path = |word: &&Word| ENDINGS.iter().any(|ending| word.value.ends_with(ending));
    let first = || positional(launch).next().filter(is_path).map(|word| Value::str(&*word.value, word.span));
    launch.script.get("config").cloned().or_else(first)
}

/// The file of that name. A pasted one, or one that the same notebook writes, has no name to go by.
fn file_for<'v>(launch: &Launch, recipes: &'v [Value], workspace: &Workspace) -> Option<&'v Value> {
    let (path, from) = (path_in(launch)?, launch.span.file);
    let files: Vec<_> = recipes.iter().map(|data| data.span.file).collect();
    let named = workspace.named(path.as_str().unwrap_or_default(), from, &files);
    let own = launch.words.first().and_then(|word| Table::of_command(launch.target.as_ref().unwrap_or(&word.value)));
    let fits = |data: &&Value| own.zip(table_of(data)).is_none_or(|(a, b)| a.library == b.library);
    let above =
        || recipes.iter().filter(fits).rfind(|data| data.span.file == from && data.span.start < launch.span.start);
    let only =
        || recipes.first().filter(|data| recipes.len() == 1 && fits(data) && !workspace.is_found(data.span.file));
    recipes.iter().find(|data| named.contains(&data.span.file)).or_else(above).or_else(only)
}

fn table_for(launch: &Launch, recipes: &[Value], workspace: &Workspace) -> Option<&'static Table> {
    let by_name = Table::of_command(launch.target.as_ref().or(launch.words.first().map(|word| &word.value))?);
    if by_name.is_some() || launch.launcher == Launcher::Trainer {
        return by_name;
    }
    let by_flags = || {
        let mut keys = Keys::default();
        launch.script.entries.iter().for_each(|(name, value)| keys.add(name, value.clone()));
        // Many scripts have TRL's and ms-swift's flags, and defaults of their own.
        table_of_keys(&keys).filter(|table| table.library == Library::LlamaFactory && keys.get("stage").is_some())
    };
    file_for(launch, recipes, workspace).and_then(table_of).or_else(by_flags)
}

/// Gives a job its recipe, and the launch line that the trainer would run.
fn fill(job: &mut Job, table: &'static Table, file: Option<&Value>, launch: Option<&Launch>) {
    let (sources, mut keys) = (job.workspace.sources, Keys::default());
    file.into_iter().for_each(|file| keys.add_mapping(file, "", sources));
    job.files.extend(file.map(|file| file.span.file).into_iter().chain(launch.map(|launch| launch.span.file)));
    job.launches = Vec::from_iter(launch.cloned());
    let first_key = file.and_then(|file| Some(file.entries()?.first()?.0.span));
    let anchor = first_key.or(launch.and_then(|launch| Some(launch.words.first()?.span))).unwrap_or_default();
    if let Some(launch) = launch {
        add_line(&mut keys, launch, job, table);
    }
    let path = launch.and_then(path_in).filter(|_| file.is_none());
    keys.hidden = keys.hidden.or(path.as_ref().map(|path| Value::unknown("the recipe", path.span)));
    let mut recipe = Recipe::new(table, keys, anchor, file.is_none());
    if let Some(path) = path {
        let message = format!("the recipe {} was not given", words::code(super::keys::text(&path)));
        let gap = Gap::needed(Aspects::ALL, message, "give that file too").at(path.span);
        recipe
            .missing
            .push((Want::File { path: path.as_str().unwrap_or_default().to_owned(), span: path.span }, Some(gap)));
        (recipe.keys, recipe.fields) = Default::default();
    }

    let flags = recipe.fields.get("launch").map(Arguments::of_mapping);
    // Under another launcher, a trainer starts no processes itself.
    if launch.map_or(flags.is_some(), |launch| launch.launcher == Launcher::Trainer) {
        let by_accelerate = table.rows("accelerate").any(|row| recipe.keys.holds(row.condition) == Some(true));
        let line = launch.cloned().unwrap_or_else(|| Launch::unwritten(anchor));
        let launcher = if by_accelerate { Launcher::Accelerate } else { Launcher::Torchrun };
        job.launches = vec![Launch { launcher, flags: flags.unwrap_or_default(), ..line }];
    }
    job.launches.iter_mut().for_each(|launch| launch.script = Arguments { hidden: None, ..recipe.fields.clone() });
    job.data.extend(recipe.fields.get("accelerate").cloned());
    job.recipe = Some(Rc::new(recipe));
}

/// The keys of a command line: its flags, LLaMA-Factory's `key=value` after a file, and its environment.
fn add_line(keys: &mut Keys, launch: &Launch, job: &Job, table: &Table) {
    let sources = job.workspace.sources;
    for (index, word) in positional(launch).enumerate() {
        match (table.rows("positional").next().filter(|_| index == 0), Flag::assignment(word)) {
            (Some(row), _) => {
                let written =
                    Some(Written { name: row.word(0).into(), key: word.span, entry: word.span, form: Form::Fixed });
                keys.all.push(Key {
                    name: row.word(0).into(),
                    value: crate::read::launch::text(&word.value, word.span),
                    written,
                });
            }
            (None, Some(flag)) => keys.add_flags(&[flag], Form::Assignment, table, sources),
            (None, None) => {}
        }
    }
    // Axolotl passes what follows a bare `--` to its launcher.
    let flags: Vec<_> = launch.passed.iter().filter(|flag| !["", "config"].contains(&&*flag.name)).cloned().collect();
    keys.add_flags(&flags, Form::Flag, table, sources);
    let is_own =
        |hidden: &Value| keys.all.iter().any(|key| key.value.span == hidden.span && hidden.span != launch.span);
    keys.hidden = launch.script.hidden.clone().filter(|hidden| !is_own(hidden));

    let variables = job.environment();
    let variables: Vec<_> =
        variables.into_iter().map(|flag| Flag { name: format!("${}", flag.name), ..flag }).collect();
    keys.add_flags(&variables, Form::Fixed, table, sources);
    let command = match (&launch.target, launch.words.get(1)) {
        (None, Some(word)) => Some(Value::str(&*word.value, word.span)),
        (target, _) => target.as_ref().filter(|path| Table::of_command(path).is_some()).and_then(|path| {
            Some(Value::str(path.rsplit('/').next()?.trim_end_matches(".py"), launch.words.first()?.span))
        }),
    };
    command.into_iter().for_each(|command| keys.add("@command", command));

    let Some(ids) = keys.get("$CUDA_VISIBLE_DEVICES").cloned() else { return };
    let visible = ids.as_str().unwrap_or("0").split(',').count() as u64;
    if !ids.is_opaque() {
        keys.add("@visible", Value::int(visible.cast_signed(), ids.span));
    }
    let each = keys.get("$NPROC_PER_NODE").or(keys.get("ENV.NPROC_PER_NODE")).map_or(Some(1), arguments::whole);
    if let Some(each) = each.filter(|each| *each > 0 && !ids.is_opaque() && launch.launcher == Launcher::Trainer) {
        keys.add("@spread", Value::int((visible / each > 1).into(), ids.span));
        keys.add("@uneven", Value::int((!visible.is_multiple_of(each)).into(), ids.span));
    }
}

/// The paths of the configs that a recipe names, and whether each is an adapter's.
fn paths(job: &Job) -> Vec<(String, Span, bool)> {
    let Some(recipe) = &job.recipe else { return Vec::new() };
    let configs = ["deepspeed", "fsdp_config"].iter().filter_map(|name| recipe.fields.get(name));
    let of_launch = job.launch().into_iter().flat_map(|launch| &launch.flags.entries);
    let of_launch = of_launch.filter(|(name, _)| name.ends_with("config_file")).map(|(_, path)| path);
    let mut paths: Vec<_> =
        configs.chain(of_launch).filter_map(|path| Some((path.as_str()?.to_owned(), path.span, false))).collect();
    for adapter in recipe.fields.get("adapters").and_then(Value::items).unwrap_or_default() {
        // vLLM takes `name=path`, or a mapping.
        let path = adapter.get("path").unwrap_or(adapter);
        let folder = path.as_str().and_then(|text| text.rsplit('=').next()).unwrap_or_default().trim_end_matches('/');
        paths.push((format!("{folder}/{}", hub::ADAPTER_CONFIG), path.span, true));
    }
    paths
}

/// A config goes to the recipes that name it. One that was given and that nothing names goes to all.
fn share_files(jobs: &mut [Job], scripts: &[Job]) {
    let Some(workspace) = jobs.first().map(|job| job.workspace) else { return };
    let configs: Vec<_> = workspace.documents.data.iter().filter(|data| table_of(data).is_none()).collect();
    let files: Vec<_> = configs.iter().map(|data| data.span.file).collect();
    let named_by = |job: &Job| {
        let mut named: Vec<_> =
            paths(job).iter().flat_map(|(path, span, _)| workspace.named(path, span.file, &files)).collect();
        let inner = configs.iter().filter(|data| named.contains(&data.span.file));
        let inner: Vec<_> =
            inner.filter_map(|data| data.get("deepspeed_config")?.get("deepspeed_config_file")).collect();
        named.extend(
            inner.iter().flat_map(|path| workspace.named(path.as_str().unwrap_or_default(), path.span.file, &files)),
        );
        named
    };
    let named: Vec<_> = jobs.iter().map(named_by).collect();
    for (job, own) in jobs.iter_mut().zip(&named) {
        let is_free = |file: u32| {
            !workspace.is_found(file)
                && named.iter().all(|named| !named.contains(&file))
                && scripts.iter().all(|script| !script.files.contains(&file) || job.files.contains(&file))
        };
        let taken: Vec<_> =
            configs.iter().filter(|data| own.contains(&data.span.file) || is_free(data.span.file)).collect();
        job.data.splice(..0, taken.into_iter().map(|data| (*data).clone()));
        let given = job.data.iter().filter(|data| crate::model::torch::LoraConfig::recognise(data)).count();
        let adapters: Vec<_> = paths(job).into_iter().filter(|(.., is_adapter)| *is_adapter).collect();
        let Some(recipe) = job.recipe.as_mut().and_then(Rc::get_mut).filter(|_| given < adapters.len()) else {
            continue;
        };
        let affects = if recipe.fields.is_on("serves") { Aspects::ACCEPTANCE } else { Aspects::TRAINING };
        for (path, span, _) in adapters {
            let gap = Gap::new(affects, "the adapter that is loaded").at(span).help("give its `adapter_config.json`");
            recipe.missing.push((Want::File { path, span }, Some(gap)));
        }
    }
}
