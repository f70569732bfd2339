//! Answers the plugins' questions about the machine.

use prof_abi::{Facts, Question};

use crate::checks::loading;
use crate::facts::{Answer, Query, System, json};

impl Facts for System {
    fn answer(&self, question: &Question) -> Answer {
        match question.clone() {
            Question::Variable { name } => self.ask(Query::Variable(name)),
            Question::Read { path } => self.ask(Query::Read(path)),
            Question::List { path } => self.ask(Query::List(path)),
            Question::Contains { path, text } => self.ask(Query::Contains { path, text }),
            Question::RealPath { path } => self.ask(Query::RealPath(path)),
            Question::Find { pattern } => self.ask(Query::Find(pattern)),
            Question::Writable { path } => self.ask(Query::Writable(path)),
            Question::GpuCode { path } => self.ask(Query::GpuCode(path)),
            Question::Library { name } => json(self.library(&name)),
            Question::LibraryFrom { name, caller } => json(self.library_from(&name, &caller)),
            Question::Needs { path } => json(&self.binary(&path)?.needed),
            Question::LoadProblem { name } => json(loading::opening(self, &name)),
            Question::Runtime { stem } => json(self.runtime(&stem)),
            Question::ProgramFiles => json(self.program_files()),
            Question::Gpus => json(self.gpus()),
            Question::InstallCommand { package } => json(self.install_command(&package)),
        }
    }
}
